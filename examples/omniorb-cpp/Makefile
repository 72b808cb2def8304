# Builds ./client. On Debian it needs g++, make, omniidl, libomniorb4-dev and libcos4-dev.
here := $(dir $(lastword $(MAKEFILE_LIST)))

client: $(here)client.cc PlantSK.cc
	$(CXX) -std=c++17 -Wall -I. -I/usr/include/COS -o $@ $^ PlantDynSK.cc \
		-lCOSDynamic4 -lCOS4 -lomniDynamic4 -lomniORB4 -lomnithread -pthread

PlantSK.cc: $(here)../Plant.idl
	omniidl -bcxx -Wba $<

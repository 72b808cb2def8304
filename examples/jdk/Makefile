# Builds ./classes, for `java -cp classes Client`. It needs JDK 8, the last with an ORB, and the OMG's IDL.
here := $(dir $(lastword $(MAKEFILE_LIST)))
OMG_IDL ?= /usr/share/idl/omniORB/COS
modules := CosEventComm CosEventChannelAdmin CosNotification CosNotifyComm CosNotifyFilter CosNotifyChannelAdmin

classes: $(here)Client.java $(here)../Plant.idl
	mkdir -p idl $@
	# idlj knows neither omniORB's pragma nor this escape.
	for name in $(modules); do sed '/#pragma hh/d; s/\b_EventType/EventType/' $(OMG_IDL)/$$name.idl >idl/$$name.idl; done
	for file in idl/*.idl $(here)../Plant.idl; do idlj -fall -i idl -td stubs $$file; done
	javac -encoding UTF-8 -XDignore.symbol.file -d $@ -sourcepath stubs $<

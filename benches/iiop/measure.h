// What the drivers share.
#pragma once

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <string>

// The arguments after the IOR file are name=value.
inline void read_settings(int argc, char** argv, std::map<std::string, long>& settings) {
  for (int i = 2; i < argc; ++i) {
    const std::string pair = argv[i];
    settings.at(pair.substr(0, pair.find('='))) = std::stol(pair.substr(pair.find('=') + 1));
  }
}

// Counts nanoseconds, and threads that have ended too.
inline double cpu_us(long pid) {
  clockid_t clock;
  timespec used;
  if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used)) {
    std::cerr << "the service's process has ended" << std::endl;
    std::_Exit(1);
  }
  return used.tv_sec * 1e6 + used.tv_nsec / 1e3;
}

// How often its threads have gone to sleep, and so had to be woken.
inline long sleeps(long pid) {
  long total = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/task")) {
    std::ifstream status(thread.path() / "status");
    long count = 0;
    for (std::string word; status >> word;)
      if (word == "voluntary_ctxt_switches:" && status >> count) total += count;
  }
  return total;
}

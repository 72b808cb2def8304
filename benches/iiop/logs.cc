// Loads a basic log through omniORB and prints one line of JSON.
// Usage: logs IORFILE [name=value ...], with the names of `settings` below.
#include <fstream>

#include "DsLogAdmin.hh"
#include "measure.h"

std::map<std::string, long> settings = {
    {"records", 20000}, {"batch", 1},
    {"bytes", 128},   // size of each record's info
    {"reliable", 0},  // each write waits for the disk
    {"searches", 0},  // of each kind, once all is written
    {"pid", 0},       // the service's process, whose CPU time is measured
};

// The service's CPU time for each of `count` steps of some work.
template <class Work>
double cpu_us_each(long count, Work work) {
  const double before = cpu_us(settings["pid"]);
  work();
  return (cpu_us(settings["pid"]) - before) / count;
}

void expect(bool holds, const char* otherwise) {
  if (holds) return;
  std::cerr << otherwise << std::endl;
  std::_Exit(1);
}

int main(int argc, char** argv) try {
  CORBA::ORB_var orb = CORBA::ORB_init(argc, argv);
  read_settings(argc, argv, settings);
  std::string ior;
  std::ifstream(argv[1]) >> ior;
  auto factory = DsLogAdmin::BasicLogFactory::_narrow(orb->string_to_object(ior.c_str()));
  DsLogAdmin::LogId id;
  auto log = factory->create(DsLogAdmin::wrap, 0, id);
  DsLogAdmin::QoSList qos;
  qos.length(1);
  qos[0] = settings["reliable"] ? DsLogAdmin::QoSReliability : DsLogAdmin::QoSFlush;
  log->set_log_qos(qos);

  const long records = settings["records"], searches = settings["searches"];
  DsLogAdmin::Anys batch;
  batch.length(settings["batch"]);
  for (CORBA::ULong i = 0; i < batch.length(); ++i) batch[i] <<= std::string(settings["bytes"], 'x').c_str();
  const double write_us = cpu_us_each(records, [&] {
    for (long written = 0; written < records; written += batch.length()) log->write_records(batch);
    log->flush();
  });
  expect(log->get_n_records() == records, "records are missing");
  std::cout << "{\"cpu_us\": " << write_us;

  if (searches) {
    DsLogAdmin::Iterator_var rest;
    const auto query = [&](const std::string& text) { return log->query("EXTENDED_TCL", text.c_str(), rest.out()); };
    const auto repeated = [&](auto search) {
      return cpu_us_each(searches, [&] {
        for (long i = 0; i < searches; ++i) {
          expect(DsLogAdmin::RecordList_var(search())->length() > 0, "a search found nothing");
          if (!CORBA::is_nil(rest)) rest->destroy();
        }
      });
    };
    const std::string by_id = "id == " + std::to_string(records / 2);
    DsLogAdmin::RecordList_var middle = query(by_id);
    expect(middle->length() == 1, "the middle record is missing");
    std::cout << ", \"id_us\": " << repeated([&] { return query(by_id); });
    // TAO cuts a record's time to 32 bits when it searches, and so may find nothing.
    const std::string by_time = "time == " + std::to_string(middle[0].time);
    if (DsLogAdmin::RecordList_var(query(by_time))->length() > 0)
      std::cout << ", \"time_us\": " << repeated([&] { return query(by_time); })
                << ", \"retrieve_us\": " << repeated([&] { return log->retrieve(middle[0].time, 10, rest.out()); });
  }
  std::cout << "}" << std::endl;
  std::_Exit(0);
} catch (const CORBA::Exception& error) {
  std::cerr << "the service raised " << error._name() << std::endl;
  std::_Exit(1);
}

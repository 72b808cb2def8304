// Loads a notification service through omniORB and prints one line of JSON.
// Usage: driver IORFILE [name=value ...], with the names of `settings` below.
#include <COS/CosNotifyChannelAdmin.hh>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "measure.h"

namespace CN = CosNotification;
namespace Admin = CosNotifyChannelAdmin;
using Clock = std::chrono::steady_clock;

std::map<std::string, long> settings = {
    {"suppliers", 1},  {"consumers", 1},
    {"events", 10000},  // per supplier
    {"batch", 1},       // above 1, both sides use sequences
    {"bytes", 128},     // size of the body
    {"filtered", 0},    // each consumer selects its own share with a constraint
    {"durable", 0},     // persistent events and connections
    {"lockstep", 0},    // one event in flight at a time, to measure latency
    {"backlog", 0},     // consumers are suspended until everything is sent
    {"pid", 0},         // the service's process, whose CPU time is measured
};

double service_cpu_us() { return cpu_us(settings["pid"]); }

struct Tally {
  std::mutex mutex;
  std::condition_variable reached;
  long count = 0, goal = 0;

  void add(long events) {
    std::lock_guard<std::mutex> lock(mutex);
    if ((count += events) >= goal) reached.notify_all();
  }
  bool await(long total) {
    std::unique_lock<std::mutex> lock(mutex);
    goal = total;
    return reached.wait_for(lock, std::chrono::seconds(40), [&] { return count >= goal; });
  }
} tally;

struct SingleConsumer : POA_CosNotifyComm::StructuredPushConsumer {
  void push_structured_event(const CN::StructuredEvent&) override { tally.add(1); }
  void offer_change(const CN::EventTypeSeq&, const CN::EventTypeSeq&) override {}
  void disconnect_structured_push_consumer() override {}
};

struct BatchConsumer : POA_CosNotifyComm::SequencePushConsumer {
  void push_structured_events(const CN::EventBatch& batch) override { tally.add(batch.length()); }
  void offer_change(const CN::EventTypeSeq&, const CN::EventTypeSeq&) override {}
  void disconnect_sequence_push_consumer() override {}
};

struct SingleSupplier : POA_CosNotifyComm::StructuredPushSupplier {
  void subscription_change(const CN::EventTypeSeq&, const CN::EventTypeSeq&) override {}
  void disconnect_structured_push_supplier() override {}
};

struct BatchSupplier : POA_CosNotifyComm::SequencePushSupplier {
  void subscription_change(const CN::EventTypeSeq&, const CN::EventTypeSeq&) override {}
  void disconnect_sequence_push_supplier() override {}
};

template <typename Value>
void append(CN::PropertySeq& properties, const char* name, Value value) {
  properties.length(properties.length() + 1);
  properties[properties.length() - 1].name = name;
  properties[properties.length() - 1].value <<= value;
}

CN::StructuredEvent make_event() {
  CN::StructuredEvent event;
  event.header.fixed_header.event_type.domain_name = "Telecom";
  event.header.fixed_header.event_type.type_name = "Alarm";
  event.header.fixed_header.event_name = "link";
  append(event.filterable_data, "key", CORBA::Long(0));
  append(event.filterable_data, "severity", CORBA::Short(3));
  append(event.filterable_data, "site", "north-yard");
  append(event.filterable_data, "reading", CORBA::Double(0.5));
  event.remainder_of_body <<= std::string(settings["bytes"], 'x').c_str();
  return event;
}

void select_key(Admin::EventChannel_ptr channel, Admin::ProxySupplier_ptr proxy, long key) {
  CosNotifyFilter::Filter_var filter = channel->default_filter_factory()->create_filter("EXTENDED_TCL");
  CosNotifyFilter::ConstraintExpSeq constraints;
  constraints.length(1);
  constraints[0].event_types.length(1);
  constraints[0].event_types[0].domain_name = "Telecom";
  constraints[0].event_types[0].type_name = "Alarm";
  constraints[0].constraint_expr = ("$key == " + std::to_string(key) + " and $severity > 1").c_str();
  delete filter->add_constraints(constraints);
  proxy->add_filter(filter);
}

template <typename Proxy>
std::function<void()> hold(Proxy proxy) {
  if (!settings["backlog"]) return [] {};
  proxy->suspend_connection();
  return [proxy] { proxy->resume_connection(); };
}

// Connects a consumer and returns the action that starts its flow.
std::function<void()> connect_consumer(Admin::EventChannel_ptr channel, Admin::ConsumerAdmin_ptr admin, long key) {
  const bool batched = settings["batch"] > 1;
  Admin::ProxyID id;
  Admin::ProxySupplier_var proxy =
      admin->obtain_notification_push_supplier(batched ? Admin::SEQUENCE_EVENT : Admin::STRUCTURED_EVENT, id);
  if (settings["filtered"]) select_key(channel, proxy, key);
  if (!batched) {
    auto single = Admin::StructuredProxyPushSupplier::_narrow(proxy);
    single->connect_structured_push_consumer((new SingleConsumer)->_this());
    return hold(single);
  }
  CN::QoSProperties qos;
  append(qos, "MaximumBatchSize", CORBA::Long(settings["batch"]));
  proxy->set_qos(qos);
  auto sequence = Admin::SequenceProxyPushSupplier::_narrow(proxy);
  sequence->connect_sequence_push_consumer((new BatchConsumer)->_this());
  return hold(sequence);
}

// Connects a supplier and returns the action that makes one call.
std::function<void(CN::EventBatch&)> connect_supplier(Admin::SupplierAdmin_ptr admin) {
  Admin::ProxyID id;
  if (settings["batch"] > 1) {
    auto proxy =
        Admin::SequenceProxyPushConsumer::_narrow(admin->obtain_notification_push_consumer(Admin::SEQUENCE_EVENT, id));
    proxy->connect_sequence_push_supplier((new BatchSupplier)->_this());
    return [proxy](CN::EventBatch& batch) { proxy->push_structured_events(batch); };
  }
  auto proxy =
      Admin::StructuredProxyPushConsumer::_narrow(admin->obtain_notification_push_consumer(Admin::STRUCTURED_EVENT, id));
  proxy->connect_structured_push_supplier((new SingleSupplier)->_this());
  return [proxy](CN::EventBatch& batch) { proxy->push_structured_event(batch[0]); };
}

Admin::EventChannel_ptr create_channel(CORBA::ORB_ptr orb, const char* ior_file) {
  std::string ior;
  std::ifstream(ior_file) >> ior;
  CN::QoSProperties qos;
  append(qos, "OrderPolicy", CN::FifoOrder);
  if (settings["durable"]) {
    append(qos, "ConnectionReliability", CN::Persistent);
    append(qos, "EventReliability", CN::Persistent);
  }
  Admin::ChannelID id;
  return Admin::EventChannelFactory::_narrow(orb->string_to_object(ior.c_str()))->create_channel(qos, {}, id);
}

int main(int argc, char** argv) try {
  const char* options[][2] = {{"endPoint", "giop:tcp:127.0.0.1:"}, {"maxGIOPConnectionPerServer", "64"}, {nullptr, nullptr}};
  CORBA::ORB_ptr orb = CORBA::ORB_init(argc, argv, "omniORB4", options);
  PortableServer::POA::_narrow(orb->resolve_initial_references("RootPOA"))->the_POAManager()->activate();
  read_settings(argc, argv, settings);
  const long events = settings["events"], consumers = settings["consumers"], batch_size = settings["batch"];
  const long copies = settings["filtered"] ? 1 : consumers, deliveries = events * settings["suppliers"] * copies;
  const bool lockstep = settings["lockstep"];

  const double cpu_before_setup = service_cpu_us();
  auto channel = create_channel(orb, argv[1]);
  Admin::AdminID id;
  auto consumer_admin = channel->new_for_consumers(Admin::AND_OP, id);
  auto supplier_admin = channel->new_for_suppliers(Admin::AND_OP, id);
  std::vector<std::function<void()>> releases;
  for (long key = 0; key < consumers; ++key) releases.push_back(connect_consumer(channel, consumer_admin, key));
  std::vector<std::function<void(CN::EventBatch&)>> suppliers;
  for (long i = 0; i < settings["suppliers"]; ++i) suppliers.push_back(connect_supplier(supplier_admin));

  const CN::StructuredEvent sample = make_event();
  std::vector<double> latencies;
  std::vector<std::thread> threads;
  tally.goal = deliveries;
  const double cpu_after_setup = service_cpu_us();
  const long sleeps_after_setup = sleeps(settings["pid"]);
  const auto started = Clock::now();
  for (auto& send : suppliers) {
    threads.emplace_back([&] {
      CN::EventBatch batch;
      batch.length(batch_size);
      for (long i = 0; i < batch_size; ++i) batch[i] = sample;
      for (long n = 0; n < events; n += batch_size) {
        for (long i = 0; i < batch_size; ++i) batch[i].filterable_data[0].value <<= CORBA::Long((n + i) % consumers);
        const auto sent = Clock::now();
        send(batch);
        if (lockstep && tally.await((n + batch_size) * copies))
          latencies.push_back(std::chrono::duration<double, std::micro>(Clock::now() - sent).count());
      }
    });
  }
  for (auto& thread : threads) thread.join();
  for (auto& release : releases) release();
  const bool complete = tally.await(deliveries) && tally.count == deliveries;
  const double seconds = std::chrono::duration<double>(Clock::now() - started).count();
  const double cpu = service_cpu_us();
  if (!complete) {
    std::cerr << tally.count << " of " << deliveries << " deliveries arrived" << std::endl;
    std::_Exit(1);
  }

  std::cout << "{\"per_s\": " << deliveries / seconds << ", \"cpu_us\": " << (cpu - cpu_before_setup) / deliveries
            << ", \"steady_cpu_us\": " << (cpu - cpu_after_setup) / deliveries
            << ", \"wakeups\": " << double(sleeps(settings["pid"]) - sleeps_after_setup) / deliveries;
  if (!latencies.empty()) {
    std::sort(latencies.begin(), latencies.end());
    std::cout << ", \"p50_us\": " << latencies[latencies.size() / 2]
              << ", \"p99_us\": " << latencies[latencies.size() * 99 / 100];
  }
  std::cout << "}" << std::endl;
  std::_Exit(0);
} catch (const CORBA::Exception& error) {
  std::cerr << "the service raised " << error._name() << std::endl;
  std::_Exit(1);
}

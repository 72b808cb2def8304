// Sends or prints three alarms, with omniORB.
// Usage: client CHANNEL_URL supplier|consumer push|pull [ORB options]
#include <COS/CosNotifyChannelAdmin.hh>

#include <atomic>
#include <clocale>
#include <cstdio>
#include <future>
#include <numeric>
#include <string>

#include "Plant.hh"

namespace CN = CosNotification;
namespace Admin = CosNotifyChannelAdmin;

constexpr int ALARMS = 3;

CN::StructuredEvent make_event(int number) {
  Plant::Alarm alarm;
  alarm.source = "Z\xfcrich";  // omniORB's native code set is Latin-1.
  alarm.note = L"Grüße, 世界";
  alarm.currency = L'€';
  alarm.place = {CORBA::Short(number), 181.25};
  if (number == 0) alarm.measured.count(7);
  if (number == 1) alarm.measured.level(Plant::MAJOR);
  if (number == 2) alarm.measured.celsius(-0.5);
  alarm.trace.length(number == 2 ? 1000000 : number);
  std::iota(alarm.trace.get_buffer(), alarm.trace.get_buffer() + alarm.trace.length(), 1);

  CN::StructuredEvent event;
  event.header.fixed_header.event_type.domain_name = "Plant";
  event.header.fixed_header.event_type.type_name = "Alarm";
  event.remainder_of_body <<= alarm;
  return event;
}

void print(const CN::StructuredEvent& event) {
  const Plant::Alarm* alarm;
  if (!(event.remainder_of_body >>= alarm)) throw CORBA::BAD_PARAM();
  std::wstring source;
  for (unsigned char latin1 : std::string(alarm->source)) source += latin1;
  printf("%ls | %ls %lc | ", source.c_str(), alarm->note.in(), wint_t(alarm->currency));
  printf("%d %.2f | ", alarm->place.antenna, alarm->place.azimuth);
  switch (alarm->measured._d()) {
    case 1: printf("count %d", alarm->measured.count()); break;
    case 2: printf("level %d", alarm->measured.level()); break;
    default: printf("celsius %.2f", alarm->measured.celsius());
  }
  const CORBA::Octet* samples = alarm->trace.get_buffer();
  printf(" | %u samples, sum %d\n", alarm->trace.length(), std::accumulate(samples, samples + alarm->trace.length(), 0));
}

struct PushConsumer : POA_CosNotifyComm::StructuredPushConsumer {
  std::atomic<int> received = 0;
  std::promise<void> done;

  void push_structured_event(const CN::StructuredEvent& event) override {
    print(event);
    if (++received == ALARMS) done.set_value();
  }
  void offer_change(const CN::EventTypeSeq&, const CN::EventTypeSeq&) override {}
  void disconnect_structured_push_consumer() override {}
};

struct PullSupplier : POA_CosNotifyComm::StructuredPullSupplier {
  std::atomic<int> asked = 0;
  std::promise<void> done;

  CN::StructuredEvent* try_pull_structured_event(CORBA::Boolean& has_event) override {
    const int number = asked++;
    // Being asked again shows that the last event has arrived.
    if (number == ALARMS) done.set_value();
    has_event = number < ALARMS;
    return has_event ? new CN::StructuredEvent(make_event(number)) : new CN::StructuredEvent;
  }
  // The service only ever tries.
  CN::StructuredEvent* pull_structured_event() override { throw CORBA::NO_IMPLEMENT(); }
  void subscription_change(const CN::EventTypeSeq&, const CN::EventTypeSeq&) override {}
  void disconnect_structured_pull_supplier() override {}
};

void supply(Admin::EventChannel_ptr channel, bool push) {
  Admin::SupplierAdmin_var admin = channel->default_supplier_admin();
  Admin::ProxyID id;
  if (push) {
    Admin::ProxyConsumer_var made = admin->obtain_notification_push_consumer(Admin::STRUCTURED_EVENT, id);
    Admin::StructuredProxyPushConsumer_var proxy = Admin::StructuredProxyPushConsumer::_narrow(made);
    proxy->connect_structured_push_supplier(CosNotifyComm::StructuredPushSupplier::_nil());
    for (int number = 0; number < ALARMS; number++) proxy->push_structured_event(make_event(number));
    proxy->disconnect_structured_push_consumer();
  } else {
    Admin::ProxyConsumer_var made = admin->obtain_notification_pull_consumer(Admin::STRUCTURED_EVENT, id);
    Admin::StructuredProxyPullConsumer_var proxy = Admin::StructuredProxyPullConsumer::_narrow(made);
    PortableServer::Servant_var<PullSupplier> supplier = new PullSupplier;
    proxy->connect_structured_pull_supplier(CosNotifyComm::StructuredPullSupplier_var(supplier->_this()));
    supplier->done.get_future().wait();
    proxy->disconnect_structured_pull_consumer();
  }
}

void consume(Admin::EventChannel_ptr channel, bool push) {
  Admin::ConsumerAdmin_var admin = channel->default_consumer_admin();
  Admin::ProxyID id;
  if (push) {
    Admin::ProxySupplier_var made = admin->obtain_notification_push_supplier(Admin::STRUCTURED_EVENT, id);
    Admin::StructuredProxyPushSupplier_var proxy = Admin::StructuredProxyPushSupplier::_narrow(made);
    PortableServer::Servant_var<PushConsumer> consumer = new PushConsumer;
    proxy->connect_structured_push_consumer(CosNotifyComm::StructuredPushConsumer_var(consumer->_this()));
    puts("connected");
    consumer->done.get_future().wait();
    proxy->disconnect_structured_push_supplier();
  } else {
    Admin::ProxySupplier_var made = admin->obtain_notification_pull_supplier(Admin::STRUCTURED_EVENT, id);
    Admin::StructuredProxyPullSupplier_var proxy = Admin::StructuredProxyPullSupplier::_narrow(made);
    proxy->connect_structured_pull_consumer(CosNotifyComm::StructuredPullConsumer::_nil());
    puts("connected");
    for (int number = 0; number < ALARMS; number++) print(CN::StructuredEvent_var(proxy->pull_structured_event()));
    proxy->disconnect_structured_pull_supplier();
  }
}

int main(int argc, char** argv) try {
  setlocale(LC_CTYPE, "C.UTF-8");
  setlinebuf(stdout);
  CORBA::ORB_var orb = CORBA::ORB_init(argc, argv);
  if (argc != 4) {
    fputs("usage: client CHANNEL_URL supplier|consumer push|pull [ORB options]\n", stderr);
    return 2;
  }
  PortableServer::POA_var poa = PortableServer::POA::_narrow(CORBA::Object_var(orb->resolve_initial_references("RootPOA")));
  PortableServer::POAManager_var(poa->the_POAManager())->activate();
  Admin::EventChannel_var channel = Admin::EventChannel::_narrow(CORBA::Object_var(orb->string_to_object(argv[1])));
  (argv[2] == std::string("supplier") ? supply : consume)(channel, argv[3] == std::string("push"));
  orb->destroy();
} catch (const CORBA::Exception& error) {
  fprintf(stderr, "client: %s\n", error._name());
  return 1;
}

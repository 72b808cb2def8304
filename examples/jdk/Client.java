import CosNotification.*;
import CosNotifyChannelAdmin.*;
import CosNotifyComm.StructuredPullSupplierPOA;
import CosNotifyComm.StructuredPushConsumerPOA;
import Plant.*;
import java.util.Locale;
import java.util.concurrent.CountDownLatch;
import org.omg.CORBA.Any;
import org.omg.CORBA.BooleanHolder;
import org.omg.CORBA.IntHolder;
import org.omg.CORBA.NO_IMPLEMENT;
import org.omg.CORBA.ORB;
import org.omg.CORBA.UserException;
import org.omg.PortableServer.POAHelper;

/** Sends or prints three alarms, with the JDK's ORB. Usage: Client CHANNEL_URL supplier|consumer push|pull */
public class Client {
  static final int ALARMS = 3;
  static ORB orb;

  static StructuredEvent event(Any body) {
    FixedEventHeader fixed = new FixedEventHeader(new EventType("Plant", "Alarm"), "");
    return new StructuredEvent(new EventHeader(fixed, new Property[0]), new Property[0], body);
  }

  static StructuredEvent alarm(int number) {
    Reading measured = new Reading();
    if (number == 0) measured.count(7);
    if (number == 1) measured.level(Severity.MAJOR);
    if (number == 2) measured.celsius(-0.5);
    byte[] trace = new byte[number == 2 ? 1_000_000 : number];
    for (int index = 0; index < trace.length; index++) trace[index] = (byte) (index + 1);
    Any body = orb.create_any();
    Position place = new Position((short) number, 181.25);
    AlarmHelper.insert(body, new Alarm("Zürich", "Grüße, 世界", '€', place, measured, trace));
    return event(body);
  }

  static void print(StructuredEvent event) {
    Alarm alarm = AlarmHelper.extract(event.remainder_of_body);
    String measured;
    switch (alarm.measured.discriminator()) {
      case 1: measured = "count " + alarm.measured.count(); break;
      case 2: measured = "level " + alarm.measured.level().value(); break;
      default: measured = String.format(Locale.ROOT, "celsius %.2f", alarm.measured.celsius());
    }
    int sum = 0;
    for (byte sample : alarm.trace) sum += Byte.toUnsignedInt(sample);
    System.out.printf(Locale.ROOT, "%s | %s %c | %d %.2f | %s | %d samples, sum %d%n", alarm.source, alarm.note,
        alarm.currency, alarm.place.antenna, alarm.place.azimuth, measured, alarm.trace.length, sum);
  }

  static class PushConsumer extends StructuredPushConsumerPOA {
    final CountDownLatch awaited = new CountDownLatch(ALARMS);

    public void push_structured_event(StructuredEvent event) {
      print(event);
      awaited.countDown();
    }

    public void offer_change(EventType[] added, EventType[] removed) {}

    public void disconnect_structured_push_consumer() {}
  }

  static class PullSupplier extends StructuredPullSupplierPOA {
    /** Being asked once more shows that the last event has arrived. */
    final CountDownLatch calls = new CountDownLatch(ALARMS + 1);

    public synchronized StructuredEvent try_pull_structured_event(BooleanHolder hasEvent) {
      calls.countDown();
      hasEvent.value = calls.getCount() > 0;
      return hasEvent.value ? alarm(ALARMS - (int) calls.getCount()) : event(orb.create_any());
    }

    /** The service only ever tries. */
    public StructuredEvent pull_structured_event() {
      throw new NO_IMPLEMENT();
    }

    public void subscription_change(EventType[] added, EventType[] removed) {}

    public void disconnect_structured_pull_supplier() {}
  }

  static void supply(SupplierAdmin admin, boolean push) throws UserException, InterruptedException {
    if (push) {
      StructuredProxyPushConsumer proxy = StructuredProxyPushConsumerHelper.narrow(
          admin.obtain_notification_push_consumer(ClientType.STRUCTURED_EVENT, new IntHolder()));
      proxy.connect_structured_push_supplier(null);
      for (int number = 0; number < ALARMS; number++) proxy.push_structured_event(alarm(number));
      proxy.disconnect_structured_push_consumer();
    } else {
      StructuredProxyPullConsumer proxy = StructuredProxyPullConsumerHelper.narrow(
          admin.obtain_notification_pull_consumer(ClientType.STRUCTURED_EVENT, new IntHolder()));
      PullSupplier supplier = new PullSupplier();
      proxy.connect_structured_pull_supplier(supplier._this(orb));
      supplier.calls.await();
      proxy.disconnect_structured_pull_consumer();
    }
  }

  static void consume(ConsumerAdmin admin, boolean push) throws UserException, InterruptedException {
    if (push) {
      StructuredProxyPushSupplier proxy = StructuredProxyPushSupplierHelper.narrow(
          admin.obtain_notification_push_supplier(ClientType.STRUCTURED_EVENT, new IntHolder()));
      PushConsumer consumer = new PushConsumer();
      proxy.connect_structured_push_consumer(consumer._this(orb));
      System.out.println("connected");
      consumer.awaited.await();
      proxy.disconnect_structured_push_supplier();
    } else {
      StructuredProxyPullSupplier proxy = StructuredProxyPullSupplierHelper.narrow(
          admin.obtain_notification_pull_supplier(ClientType.STRUCTURED_EVENT, new IntHolder()));
      proxy.connect_structured_pull_consumer(null);
      System.out.println("connected");
      for (int number = 0; number < ALARMS; number++) print(proxy.pull_structured_event());
      proxy.disconnect_structured_pull_supplier();
    }
  }

  public static void main(String[] args) throws UserException, InterruptedException {
    if (args.length != 3) {
      System.err.println("usage: Client CHANNEL_URL supplier|consumer push|pull");
      System.exit(2);
    }
    orb = ORB.init(args, null);
    try {
      POAHelper.narrow(orb.resolve_initial_references("RootPOA")).the_POAManager().activate();
      EventChannel channel = EventChannelHelper.narrow(orb.string_to_object(args[0]));
      if (args[1].equals("supplier")) {
        supply(channel.default_supplier_admin(), args[2].equals("push"));
      } else {
        consume(channel.default_consumer_admin(), args[2].equals("push"));
      }
    } finally {
      orb.shutdown(true);
    }
  }
}

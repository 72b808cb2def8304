import CosNotifyChannelAdmin.*;
import org.omg.CORBA.IntHolder;
import org.omg.CORBA.ORB;

/** Moves anys from one channel to another, knowing nothing of their types. Usage: Relay FROM_URL TO_URL */
public class Relay {
  public static void main(String[] args) throws Exception {
    ORB orb = ORB.init(args, null);
    ConsumerAdmin from = EventChannelHelper.narrow(orb.string_to_object(args[0])).default_consumer_admin();
    SupplierAdmin to = EventChannelHelper.narrow(orb.string_to_object(args[1])).default_supplier_admin();
    ProxyPullSupplier source =
        ProxyPullSupplierHelper.narrow(from.obtain_notification_pull_supplier(ClientType.ANY_EVENT, new IntHolder()));
    ProxyPushConsumer sink =
        ProxyPushConsumerHelper.narrow(to.obtain_notification_push_consumer(ClientType.ANY_EVENT, new IntHolder()));
    source.connect_any_pull_consumer(null);
    sink.connect_any_push_supplier(null);
    System.out.println("connected");
    while (true) sink.push(source.pull());
  }
}

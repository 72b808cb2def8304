import java.math.BigDecimal;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Consumer;
import org.jacorb.orb.CDROutputStream;
import org.jacorb.orb.CodeSet;
import org.omg.CORBA.Any;
import org.omg.CORBA.IntHolder;
import org.omg.CORBA.ORB;
import org.omg.CORBA.StringValueHelper;
import org.omg.CosNotification.*;
import org.omg.CosNotifyChannelAdmin.*;
import org.omg.CosNotifyComm.*;
import org.omg.PortableServer.POA;
import org.omg.PortableServer.POAHelper;
import samples.*;

/**
 * `Probe URL` sends each sample from one JacORB to another, directly and through the service, and prints
 * what became of it. `Probe` alone prints the bytes that JacORB writes for each.
 */
public class Probe {
    static final Map<String, Any> SAMPLES = new LinkedHashMap<>();
    static final ORB SENDER = orb(), RECEIVER = orb();

    static ORB orb() {
        Properties properties = new Properties();
        properties.put("OAIAddr", "127.0.0.1");
        org.omg.CORBA_2_3.ORB orb = (org.omg.CORBA_2_3.ORB) ORB.init(new String[0], properties);
        orb.register_value_factory(BaseHelper.id(), in -> in.read_value(new Base() {}));
        orb.register_value_factory(LinkHelper.id(), in -> in.read_value(new Link() {}));
        orb.register_value_factory(DerivedHelper.id(), in -> in.read_value(new Derived() {}));
        orb.register_value_factory(CutHelper.id(), in -> in.read_value(new Cut() {}));
        return orb;
    }

    static void sample(String name, Consumer<Any> fill) {
        Any any = SENDER.create_any();
        fill.accept(any);
        SAMPLES.put(name, any);
    }

    static <T> T with(T value, Consumer<T> fill) {
        fill.accept(value);
        return value;
    }

    static void makeSamples() {
        Point point = new Point((byte) 1, 2.5, "süd €", Colour.blue);
        ByLongLong wide = with(new ByLongLong(), it -> it.s("other"));
        ByLong narrow = with(new ByLong(), it -> it.d(0.5));
        sample("null", any -> {});
        sample("short", any -> any.insert_short((short) -2));
        sample("ushort", any -> any.insert_ushort((short) 2));
        sample("long", any -> any.insert_long(-3));
        sample("ulong", any -> any.insert_ulong(3));
        sample("long_long", any -> any.insert_longlong(-4));
        sample("ulong_long", any -> any.insert_ulonglong(4));
        sample("float", any -> any.insert_float(0.25f));
        sample("double", any -> any.insert_double(0.1));
        sample("boolean", any -> any.insert_boolean(true));
        sample("octet", any -> any.insert_octet((byte) 200));
        sample("char", any -> any.insert_char('e'));
        sample("high_char", any -> any.insert_char('é'));
        sample("wchar", any -> any.insert_wchar('€'));
        sample("string", any -> any.insert_string("café"));
        sample("euro_string", any -> any.insert_string("5 €"));
        sample("high_char_and_euro", any -> LetterHelper.insert(any, new Letter('é', "5 €")));
        sample("wstring", any -> any.insert_wstring("5 €"));
        sample("bounded_string", any -> TagHelper.insert(any, "tag"));
        sample("fixed", any -> PriceHelper.insert(any, new BigDecimal("-12345.67")));
        sample("short_fixed", any -> PriceHelper.insert(any, new BigDecimal("1.50")));
        sample("short_fixed_member", any -> PricedHelper.insert(any, new Priced(new BigDecimal("0.05"), 7)));
        sample("enum", any -> ColourHelper.insert(any, Colour.green));
        sample("struct", any -> PointHelper.insert(any, point));
        sample("recursive", any -> TreeHelper.insert(any, new Tree(1, new Tree[] {new Tree(2, new Tree[0])})));
        sample("exception", any -> BrokenHelper.insert(any, new Broken("worn")));
        sample("array", any -> GridHelper.insert(any, new int[][] {{1, 2, 3}, {4, 5, 6}}));
        sample("sequence", any -> CurveHelper.insert(any, new double[] {0.5, 1.5}));
        sample("bounded_sequence", any -> KeyHelper.insert(any, new byte[] {1, 2, 3}));
        sample("any", any -> any.insert_any(SAMPLES.get("struct")));
        sample("type_code", any -> any.insert_TypeCode(ByLongLongHelper.type()));
        sample("object", any -> any.insert_Object(SENDER.string_to_object("corbaloc::127.0.0.1:1/unused")));
        sample("union_long_long", any -> ByLongLongHelper.insert(any, wide));
        sample("union_long_long_case", any -> ByLongLongHelper.insert(any, with(new ByLongLong(), it -> it.n(7))));
        sample("union_ulong_long", any -> ByULongLongHelper.insert(any, with(new ByULongLong(), it -> it.text("x"))));
        sample("union_long", any -> ByLongHelper.insert(any, narrow));
        sample("union_short", any -> ByShortHelper.insert(any, with(new ByShort(), it -> it.n(7))));
        sample("union_enum", any -> ByEnumHelper.insert(any, with(new ByEnum(), it -> it.p(point))));
        sample("union_char", any -> ByCharHelper.insert(any, with(new ByChar(), it -> it.s("x"))));
        sample("union_boolean", any -> ByBooleanHelper.insert(any, with(new ByBoolean(), it -> it.n(7))));
        sample("union_nested", any -> NestedHelper.insert(any, new Nested(wide, narrow)));
        sample("value", any -> BaseHelper.insert(any, with(new Base() {}, it -> it.b = 1)));
        sample("linked_value", any -> LinkHelper.insert(any, with(new Link() {}, it -> it.next = new Link() {})));
        sample("derived_value", any -> DerivedHelper.insert(any, with(new Derived() {}, it -> it.c = 1 + (it.b = 1))));
        sample("truncatable_value",
            any -> CutHelper.insert(any, with(new Cut() {}, it -> it.c = 1 + (it.b = 1))));
        sample("boxed_long", any -> BoxedLongHelper.insert(any, new BoxedLong(7)));
        sample("boxed_text", any -> BoxedTextHelper.insert(any, "一"));
        sample("boxed_string", any -> StringValueHelper.insert(any, "text"));
    }

    static String hex(Any any) {
        CDROutputStream out = new CDROutputStream(SENDER);
        out.setCodeSets(CodeSet.getCodeSet("UTF8"), CodeSet.getCodeSet("UTF16"));
        out.write_any(any);
        return javax.xml.bind.DatatypeConverter.printHexBinary(out.getBufferCopy()).toLowerCase();
    }

    /** Two anys are the same if JacORB writes the same bytes for them. */
    static String verdict(Any sent, Callable<Any> exchange) {
        try {
            Any received = exchange.call();
            return received == null ? "LOST" : hex(received).equals(hex(sent)) ? "same" : "CHANGED";
        } catch (Exception failure) {
            return failure.getClass().getSimpleName();
        }
    }

    static class Inbox extends SequencePushConsumerPOA {
        final BlockingQueue<Any> bodies = new LinkedBlockingQueue<>();

        public void push_structured_events(StructuredEvent[] events) {
            for (StructuredEvent event : events) bodies.add(event.remainder_of_body);
        }

        public void offer_change(EventType[] added, EventType[] removed) {}

        public void disconnect_sequence_push_consumer() {}

        Any second() throws InterruptedException {
            return bodies.poll(5, TimeUnit.SECONDS) == null ? null : bodies.poll(5, TimeUnit.SECONDS);
        }
    }

    /** The body twice. The length of the name decides how it is aligned. */
    static StructuredEvent[] batch(String name, Any body) {
        FixedEventHeader fixed = new FixedEventHeader(new EventType("Test", "Sample"), name);
        StructuredEvent event = new StructuredEvent(new EventHeader(fixed, new Property[0]), new Property[0], body);
        return new StructuredEvent[] {event, event};
    }

    static org.omg.CORBA.Object seenBy(ORB orb, org.omg.CORBA.Object object) {
        return orb.string_to_object(orb.object_to_string(object));
    }

    static void send(EventChannelFactory factory, String name, String eventName, Any body) throws Exception {
        Inbox direct = new Inbox(), pushed = new Inbox();
        SequencePushConsumer control = SequencePushConsumerHelper.narrow(seenBy(SENDER, direct._this(RECEIVER)));
        EventChannel channel = factory.create_channel(new Property[0], new Property[0], new IntHolder());
        ConsumerAdmin consumers = ConsumerAdminHelper.narrow(seenBy(RECEIVER, channel.default_consumer_admin()));
        SequenceProxyPushSupplierHelper
            .narrow(consumers.obtain_notification_push_supplier(ClientType.SEQUENCE_EVENT, new IntHolder()))
            .connect_sequence_push_consumer(pushed._this(RECEIVER));
        StructuredProxyPullSupplier pulled = StructuredProxyPullSupplierHelper
            .narrow(consumers.obtain_notification_pull_supplier(ClientType.STRUCTURED_EVENT, new IntHolder()));
        pulled.connect_structured_pull_consumer(null);
        SequenceProxyPushConsumer proxy = SequenceProxyPushConsumerHelper.narrow(channel.default_supplier_admin()
            .obtain_notification_push_consumer(ClientType.SEQUENCE_EVENT, new IntHolder()));
        proxy.connect_sequence_push_supplier(null);

        String directly = verdict(body, () -> {
            control.push_structured_events(batch(eventName, body));
            return direct.second();
        });
        String byPush, byPull;
        try {
            proxy.push_structured_events(batch(eventName, body));
            byPush = verdict(body, pushed::second);
            byPull = verdict(body, () -> {
                org.omg.CORBA.BooleanHolder found = new org.omg.CORBA.BooleanHolder();
                Any received = pulled.try_pull_structured_event(found).remainder_of_body;
                return found.value ? received : null;
            });
        } catch (org.omg.CORBA.SystemException refusal) {
            byPush = byPull = "refused";
        }
        System.out.println(String.join(" ", name, directly, byPush, byPull));
        channel.destroy();
    }

    public static void main(String[] arguments) throws Exception {
        makeSamples();
        if (arguments.length == 0) {
            SAMPLES.forEach((name, any) -> System.out.println(name + " " + hex(any)));
            System.exit(0);
        }
        POA root = POAHelper.narrow(RECEIVER.resolve_initial_references("RootPOA"));
        root.the_POAManager().activate();
        EventChannelFactory factory = EventChannelFactoryHelper.narrow(SENDER.string_to_object(arguments[0]));
        for (Map.Entry<String, Any> sample : SAMPLES.entrySet()) {
            for (String eventName : new String[] {"a", "abcde"}) {
                send(factory, sample.getKey(), eventName, sample.getValue());
            }
        }
        System.exit(0);
    }
}

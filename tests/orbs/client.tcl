# Sends or prints the three alarms of examples/Plant.idl, with Combat.
# Usage: tclsh client.tcl CHANNEL_URL supplier|consumer push|pull
package require combat

# Combat has no option for the address that it listens on.
rename socket open_socket
proc socket {args} {
    open_socket {*}[expr {[lindex $args 0] eq "-server" ? [linsert $args 2 -myaddr 127.0.0.1] : $args}]
}
# It reads and writes its native code set as Latin-1, whichever that is said to be.
lassign [corba::init -ORBHostName 127.0.0.1 -ORBNativeCodeSet iso8859-1 {*}$argv] url role model
fconfigure stdout -encoding utf-8 -buffering line

# Its IDL compiler needs another ORB's interface repository, so the types are written out.
proc struct {path members} {
    set described [lmap {name type} $members { list $name $type }]
    combat::ir add [list [list struct [list IDL:$path:1.0 [file tail $path] 1.0] $described {}]]
    return IDL:$path:1.0
}
proc omg {name members} { struct omg.org/CosNotification/$name $members }
set eventType [omg EventType {domain_name string type_name string}]
set properties [list sequence [omg Property {name string value any}]]
set fixedHeader [omg FixedEventHeader [list event_type $eventType event_name string]]
set header [omg EventHeader [list fixed_header $fixedHeader variable_header $properties]]
set eventId [omg StructuredEvent [list header $header filterable_data $properties remainder_of_body any]]
set Event [corba::type of $eventId]
set Alarm {struct IDL:Plant/Alarm:1.0 {
    source string
    note wstring
    currency wchar
    place {struct IDL:Plant/Position:1.0 {antenna short azimuth double}}
    measured {union IDL:Plant/Reading:1.0 long {1 long 2 {enum {MINOR MAJOR}} (default) double}}
    trace {sequence octet}
}}

proc describe {interface operations} {
    set scope IDL:omg.org/CosNotifyComm/$interface
    set described [lmap {result name parameters} $operations {
        list operation [list $scope/$name:1.0 $name 1.0] $result $parameters {}
    }]
    combat::ir add [list [list interface [list $scope:1.0 $interface 1.0] {} $described]]
}
describe StructuredPushConsumer [list void push_structured_event [list [list in event $eventId]]]
describe StructuredPullSupplier [list $eventId try_pull_structured_event {{out has_event boolean}}]

proc event {body} {
    set fixed {event_type {domain_name Plant type_name Alarm} event_name {}}
    list header [list fixed_header $fixed variable_header {}] filterable_data {} remainder_of_body $body
}

proc alarm {number} {
    for {set sample 1} {$sample <= 256} {incr sample} { append cycle [binary format c $sample] }
    set trace [string range [string repeat $cycle 4000] 0 [lindex {0 1 1000000} $number]-1]
    event [list $::Alarm [list source Z\u00fcrich note "Gr\u00fc\u00dfe, \u4e16\u754c" currency \u20ac \
        place [list antenna $number azimuth 181.25] measured [lindex {{1 7} {2 MAJOR} {0 -0.5}} $number] trace $trace]]
}

# By position, since a TypeCode need not name its members.
proc values {struct} { lmap {name value} $struct { set value } }

proc print {event} {
    lassign [values [lindex [dict get $event remainder_of_body] 1]] source note currency place measured trace
    lassign $measured discriminator value
    switch -- $discriminator {
        1 { set measured "count $value" }
        2 { set measured "level [lsearch {MINOR MAJOR} $value]" }
        default { set measured [format "celsius %.2f" $value] }
    }
    binary scan $trace cu* samples
    puts [format "%s | %s %s | %d %.2f | %s | %d samples, sum %d" \
        $source $note $currency {*}[values $place] $measured [llength $samples] [tcl::mathop::+ {*}$samples]]
}

itcl::class Consumer {
    inherit PortableServer::ServantBase
    public method _Interface {} { return IDL:omg.org/CosNotifyComm/StructuredPushConsumer:1.0 }
    public method push_structured_event {event} {
        print $event
        incr ::calls
    }
}

itcl::class Supplier {
    inherit PortableServer::ServantBase
    public method _Interface {} { return IDL:omg.org/CosNotifyComm/StructuredPullSupplier:1.0 }
    public method try_pull_structured_event {name} {
        upvar $name hasEvent
        set hasEvent [expr {[incr ::calls] <= 3}]
        expr {$hasEvent ? [alarm [expr {$::calls - 1}]] : [event {null {}}]}
    }
}

proc await {count} { while {$::calls < $count} { vwait ::calls } }

set calls 0
set poa [corba::resolve_initial_references RootPOA]
[$poa the_POAManager] activate
set counterpart [dict get {supplier consumer consumer supplier} $role]
set admin [corba::dii [corba::string_to_object $url] [list Object _get_default_${role}_admin {}]]
set obtain {{in {enum {ANY_EVENT STRUCTURED_EVENT SEQUENCE_EVENT}}} {out long}}
set proxy [corba::dii $admin [list Object obtain_notification_${model}_$counterpart $obtain] STRUCTURED_EVENT id]
set peer 0
if {"$model $role" in {"push consumer" "pull supplier"}} {
    set peer [$poa servant_to_reference [[string totitle $role] #auto]]
}
corba::dii $proxy [list void connect_structured_${model}_$role {{in Object}}] $peer
if {$role eq "consumer"} { puts connected }
switch "$model $role" {
    "push consumer" { await 3 }
    "pull supplier" { await 4 }
    "pull consumer" { foreach number {0 1 2} { print [corba::dii $proxy [list $Event pull_structured_event {}]] } }
    "push supplier" {
        foreach number {0 1 2} { corba::dii $proxy [list void push_structured_event [list [list in $Event]]] [alarm $number] }
    }
}
corba::dii $proxy [list void disconnect_structured_${model}_$counterpart {}]

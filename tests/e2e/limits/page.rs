//! Keeps docs/limits.md true. A row's test either takes its value from the page, through `stated`, or is
//! listed here with the place where the code has that value.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::stated_limits::{row, rows, stated};

/// The row, the text that precedes its value in the code, and its test.
#[rustfmt::skip]
const TESTED_ELSEWHERE: &[(&str, &str, &str)] = &[
    ("Threads of a dedicated pool", "DEFAULT_MAX_DEDICATED_THREADS: usize", "a_dedicated_pool_grows_refuses_at_its_maximum"),
    ("A user's connections", "Self::Connections =>", "a_connection_counts_against_the_cap"),
    ("A user's channels", "Self::Channels =>", "belong_to_their_user_who_is_capped"),
    ("A user's proxies", "Self::Clients | Self::Filters =>", "belong_to_their_user_who_is_capped"),
    ("A user's filters", "Self::Clients | Self::Filters =>", "a_user_at_its_cap_of_filters"),
    ("Failed logins", "FREE_FAILURES: u32", "a_guesser_is_slowed"),
    ("Time in which one failed login", "FORGIVE_EVERY: Duration", "a_guesser_is_slowed"),
    ("Addresses whose failures", "MAX_TRACKED_ADDRESSES: usize", "many_addresses_neither_fill_memory"),
    ("Passwords being hashed", "MAX_CONCURRENT_HASHES: usize", "a_guess_that_is_not_waited_for_keeps_its_turn"),
    ("Event types that a channel's", "MAX_TYPE_BYTES: usize", "the_types_that_proxies_inherit_are_bounded"),
    ("Those that they announce", "MAX_TYPE_BYTES: usize", "beyond_the_bound_on_announced_types"),
    ("Constraints in a channel's index", "MAX_INDEXED_CONSTRAINTS: usize", "a_consumer_that_does_not_fit_the_index"),
    ("Entries in the different lists", "MAX_TARGETS: usize", "the_lists_of_a_batch_are_bounded"),
    ("One event when it is re-encoded", "MAX_EXPANDED_BYTES: usize", "a_tree_that_would_repeat_a_long_name"),
    ("What each byte of an event", "EXPANDED_PER_BYTE: usize", "a_small_value_makes_a_small_tree"),
    ("What each byte of a batch", "EXPANDED_PER_BYTE: usize", "a_batch_whose_events_all_borrow_one_large"),
    ("A corbaloc", "MAX_LOCATION_BYTES: usize", "the_length_of_a_corbaloc_is_bounded"),
    ("Copies of shared value types", "MAX_COPIED_BYTES: usize", "a_shared_value_is_copied_up_to_each_bound"),
    ("Nesting of a shared value", "MAX_COPIED_DEPTH: usize", "a_shared_value_is_copied_up_to_each_bound"),
    ("Re-encodings that the process keeps", "MAX_VARIANT_BYTES: usize", "variants_are_kept_by_form_within_the_budget"),
    ("Forwards in one call", "MAX_HOPS: usize", "forwards_have_a_hop_limit"),
    ("Calls in progress to one address", "MAX_TURNS: usize", "a_busy_peer_is_not_flooded"),
    ("Connections being opened", "MAX_CONNECTS_AT_ONCE: usize", "only_so_many_connections_are_opened_at_once"),
    ("Reconnection callbacks", "reconnection.rs MAX_CALLBACKS: usize", "the_registry_takes_only_so_many"),
    ("Naming contexts and bindings", "directory.rs MAX_ENTRIES: usize", "each_limit_admits_its_value"),
    ("References in the Naming Service", "directory.rs MAX_REFERENCE_BYTES: usize", "each_limit_admits_its_value"),
    ("Events after which a bridge", "MAX_AWAITED: usize", "an_echo_is_awaited_for_a_time"),
    ("Bytes of a body that earn", "MIN_BYTES_PER_SECOND: u64", "a_body_earns_time"),
    ("A body other than events", "MAX_JSON_BYTES: usize", "a_body_of_settings_may_be_utf_16_and_up_to"),
    ("Events that a stream sends", "WINDOW_EVENTS: usize", "no_stream_goes_quiet_however_much"),
    ("Events that a session may always", "SMALL_BATCH_BYTES: usize", "unread_buffers_are_bounded"),
    ("A channel's share of the disk", "SHARE_PERCENT: u64", "a_channel_may_fill_its_share"),
    ("Keys in a channel's", "MAX_STATE_KEYS: u64", "a_full_state_counts_new_keys"),
    ("Text of StateKey", "MAX_PROPERTY_TEXT_BYTES: usize", "a_text_property_is_bounded"),
    ("Events in a page of history", "MAX_PAST_EVENTS: usize", "http_pages_the_past"),
    ("Nesting in IDL", "MAX_IDL_NESTING: usize", "idl_beyond_the_limits_is_refused"),
    ("An IDL file", "MAX_IDL_FILE_BYTES: u64", "files_are_found_and_read_once"),
    ("Bytes that a batch may gain", "MAX_BATCH_GROWTH_BYTES: usize", "a_batch_may_grow_only_so_much"),
    ("Events of other operations", "MAX_LOOK_AHEAD: usize", "a_typed_pull_looks_past_only_so_many"),
    ("A constraint on a log's records", "MAX_QUERY_BYTES: usize", "a_querys_constraint_is_bounded"),
    ("Records in one list", "MAX_LISTED_RECORDS: u32", "a_long_answer_comes_through_an_iterator"),
    ("Bytes in one list of records", "query.rs MAX_LIST_BYTES: usize", "a_list_of_large_records_is_cut_short"),
    ("Iterators over logs", "MAX_OPEN_QUERIES: usize", "the_least_recently_used_log_iterator"),
    ("Attributes that a log's records", "MAX_ATTRIBUTE_BYTES: usize", "a_logs_later_attributes_are_bounded"),
    ("Intervals in a week mask", "MAX_MASK_INTERVALS: usize", "a_week_mask_is_bounded"),
    ("Log factories' events", "MAX_WAITING_NOTICES: usize", "only_so_many_notices_wait"),
    ("Log lines that wait", "MAX_QUEUED_BYTES: usize", "the_log_queue_drops_what"),
    ("HTTP sessions", "MAX_LEASES: usize", "a_full_table_serves_its_leases"),
    ("Console logins", "MAX_PER_USER: usize", "one_user_has_only_so_many"),
    ("Channels with metrics", "MAX_LABELLED_CHANNELS: usize", "metrics_count_what_happened_with_bounded_labels"),
    ("Characters of a value in the log", "MAX_VALUE_CHARS: usize", "a_value_cannot_forge_a_line"),
    ("A publisher's queue on disk", "DEFAULT_QUEUE_BYTES: u64", "a_full_queue_and_an_oversized_event"),
    ("Redirections in one attempt", "MAX_REDIRECTIONS: usize", "the_client_follows_eight_redirections"),
    ("Runs of acknowledged events", "MAX_REMEMBERED_RUNS: usize", "only_the_newest_runs_are_remembered"),
];

/// Limits that only QoS gives a value, and their tests.
const WITHOUT_DEFAULT: &[(&str, &str)] = &[
    ("Events in one consumer's queue", "the_limit_leaves_out_what_is_in_flight"),
    ("Events in a channel", "the_queue_length_counts_distinct_events"),
    ("Consumers or suppliers of a channel", "a_refused_proxy_leaves_nothing_behind"),
    ("A channel's events on disk", "a_quota_warns_of_its_heaviest_consumer"),
];

/// Times, and the text that precedes each in the code.
const TIMES: &[(&str, &str)] = &[
    ("Silence before a first message", "request_timeout: Interval::seconds"),
    ("Connecting to a client's address", "pool.rs CONNECT_TIMEOUT: Duration"),
    ("An idle connection to a client", "pool.rs IDLE_TIMEOUT: Duration"),
    ("A session's time to show life", "PROBE_WAIT: Duration"),
    ("A large batch that stays unread", "STALLED_AFTER: Duration"),
    ("A pull's `wait`", "LONGEST_WAIT: Duration"),
    ("A supplier's wait for the store", "LONGEST_WAIT_FOR_STORE: TimeT"),
    ("A bridge's wait for an echo", "MAX_DELAY: Duration"),
    ("An explanation's wait for the next", "NEXT_PATIENCE: Duration"),
    ("An explanation's wait for a filter", "ASK_PATIENCE: TimeT"),
    ("A request's wait for a channel", "MOVE_PATIENCE: Duration"),
    ("A webhook receiver's", "LONGEST_RETRY_AFTER: Duration"),
    ("A typed client's time", "TYPE_CHECK_TIMEOUT: Duration"),
    ("An unused iterator over a log", "QUERY_IDLE_TIME: TimeT"),
    ("A console link", "TICKET_LIFE: Duration"),
    ("A console login", "SESSION_LIFE: Duration"),
    ("A test client after", "test_client.rs LINGER: TimeT"),
];

/// The name and the text of each Rust file, and of each Python test with `fn` for `def`.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let read = |path: &Path| match path.file_name().unwrap().to_str().unwrap() {
        _ if path.is_dir() => sources(path),
        name if name.ends_with(".rs") => vec![(name.to_owned(), fs::read_to_string(path).unwrap())],
        name if name.starts_with("test_") && name.ends_with(".py") => {
            vec![(name.to_owned(), fs::read_to_string(path).unwrap().replace("def ", "fn "))]
        }
        _ => Vec::new(),
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    fs::read_dir(folder).unwrap().flat_map(|entry| read(&entry.unwrap().path())).collect()
}

/// Works out the `16 << 20` or the `from_secs(10 * 60)` in the rest of a line.
fn value_in(text: &str) -> Option<usize> {
    let words = text.split(|letter| " ();,".contains(letter));
    let mut numbers = words.filter_map(|word| word.replace('_', "").parse::<usize>().ok());
    let (first, second) = (numbers.next()?, numbers.next());
    Some(second.map_or(first, |second| if text.contains("<<") { first << second } else { first * second }))
}

#[test]
fn the_page_states_the_values_of_the_code() {
    let code = sources(Path::new("src"));
    let listed = TESTED_ELSEWHERE.iter().map(|&(title, place, _)| (title, place));
    for (title, place) in listed.chain(TIMES.iter().copied()) {
        let (file, before) = place.split_once(".rs ").unwrap_or(("", place));
        let lines = code.iter().filter(|(name, _)| name.starts_with(file)).flat_map(|(_, text)| text.lines());
        let values: Vec<_> = lines.filter_map(|line| value_in(line.split_once(before)?.1)).collect();
        assert_eq!(values, [stated(title)], "{title}: the code's value after `{place}`, and the page's");
    }
}

#[test]
fn each_row_has_a_test() {
    let files = ["src", "tests/e2e", "tests/interop"].map(|folder| sources(Path::new(folder))).concat();
    let code: String =
        files.into_iter().filter(|(name, _)| name != "page.rs").map(|(_, text)| text).collect();
    let asked = code.split("stated(\"").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0));
    let mut covered: BTreeSet<_> = asked.chain(TIMES.iter().map(|(title, _)| *title)).map(row).collect();
    let listed = TESTED_ELSEWHERE.iter().map(|&(title, _, test)| (title, test));
    for (title, test) in listed.chain(WITHOUT_DEFAULT.iter().copied()) {
        let mut names = code.split("fn ").filter_map(|rest| Some(rest.split_once('(')?.0));
        assert!(names.any(|name| name.contains(test)), "{title}: there is no test {test}");
        covered.insert(row(title));
    }
    assert_eq!(Vec::from_iter(rows().filter(|row| !covered.contains(row))), []);
}

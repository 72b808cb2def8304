use crate::support::{cosnotify, failure_of};

#[test]
fn a_bad_flag_gives_one_line_that_names_it() {
    let (code, line) = failure_of(cosnotify().args(["credential", "token", "--colour"]));
    assert_eq!(code, 2);
    assert!(line.contains("--colour"), "{line}");
}

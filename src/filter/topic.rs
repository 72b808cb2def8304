//! An event's MQTT topic, and the filters that select topics.

use crate::cdr;
use crate::model::{Event, mqtt};

/// `DOMAIN/TYPE/NAME`, without the parts at its end that are empty.
pub(crate) fn topic_of(event: &Event) -> String {
    let (names, name) = cdr::event_and_type_names(event);
    let mut levels = usual_levels(&names.domain, &names.type_name, &name);
    if levels < 3 {
        let stated = cdr::header_property(event, mqtt::LEVELS).and_then(|value| value.as_integer());
        levels = levels.max(stated.unwrap_or(0).clamp(0, 3) as usize);
    }
    let mut topic = String::with_capacity(names.domain.len() + names.type_name.len() + name.len() + 2);
    for (index, part) in [&names.domain, &names.type_name, &name].into_iter().take(levels).enumerate() {
        topic.extend((index > 0).then_some('/'));
        for letter in part.chars() {
            match letter {
                '/' if index < 2 => topic.push_str("%2F"),
                '+' => topic.push_str("%2B"),
                '#' => topic.push_str("%23"),
                '\0' => topic.push_str("%00"),
                _ => topic.push(letter),
            }
        }
    }
    topic
}

/// How many of the three parts a topic shows, unless the event's header says more.
pub(crate) fn usual_levels(domain: &str, type_name: &str, name: &str) -> usize {
    match () {
        () if !name.is_empty() => 3,
        () if !type_name.is_empty() || domain.is_empty() => 2,
        () => 1,
    }
}

/// Whether each wildcard is a whole level, and `#` the last.
pub(crate) fn is_topic_filter(filter: &str) -> bool {
    let is_level = |level: &str| level == "+" || !level.contains(['+', '#', '\0']);
    let last = filter.rsplit('/').next().filter(|&last| last == "#" || is_level(last));
    !filter.is_empty() && last.is_some() && filter.rsplit('/').skip(1).all(is_level)
}

/// A wildcard at the start does not match a topic that starts with `$`.
pub(crate) fn topic_matches(filter: &str, topic: &str) -> bool {
    if topic.starts_with('$') && filter.starts_with(['+', '#']) {
        return false;
    }
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match (wanted, levels.next()) {
            ("#", _) => return true,
            (_, Some(level)) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cdr::StructuredEvent;
    use crate::filter::{Constraint, Index, Subject};
    use crate::model::{EventType, Utc};

    fn named(domain: &str, type_name: &str, name: &str) -> Event {
        let (event_type, name) = (EventType::new(domain, type_name), name.into());
        StructuredEvent { event_type, name, ..StructuredEvent::default() }.encode().unwrap()
    }

    #[test]
    fn names_that_a_topic_cannot_hold_are_escaped() {
        assert_eq!(topic_of(&named("a/b", "c+", "d/#e")), "a%2Fb/c%2B/d/%23e");
        let short = [named("a", "", ""), named("", "", ""), named("", "t", ""), named("a", "", "n")];
        assert_eq!(short.each_ref().map(topic_of), ["a", "/", "/t", "a//n"]);
    }

    #[test]
    fn wildcards_match_as_the_standard_says() {
        for (filter, matching, others) in [
            ("a/#", "a a/ a/b/c", "ab /a"),
            ("a/+", "a/ a/b", "a a/b/c"),
            ("+/+", "/a a/b", "a $a/b"),
            ("#", "a / a/$b", "$a"),
            ("$a/#", "$a/b", "a/b"),
        ] {
            assert!(matching.split(' ').all(|topic| topic_matches(filter, topic)), "{filter}");
            assert!(!others.split(' ').any(|topic| topic_matches(filter, topic)), "{filter}");
        }
        assert!(!["", "a#", "a/#/b", "a/+b", "+a/b"].into_iter().any(is_topic_filter));
        assert!(["+", "#", "/", "+/a/#"].into_iter().all(is_topic_filter));
    }

    #[test]
    fn the_index_finds_one_wildcard_among_thousands() {
        let mut index = Index::default();
        for site in 0..3000 {
            let expression = format!("topic '+/Alarm/{site}/#' and topic != 7");
            index.add(site, &Constraint::compile(Vec::new(), expression).unwrap());
            index.add(site, &Constraint::compile(Vec::new(), format!("topic 'Plant/+/+/{site}'")).unwrap());
        }
        let mut found = Vec::new();
        index.candidates(&Subject::new(&named("Plant", "Alarm", "42/9"), Utc::UNIX_EPOCH), &mut found);
        assert_eq!(found, [9, 42]);
    }
}

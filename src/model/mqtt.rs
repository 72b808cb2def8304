//! The header properties in which an event keeps what it had as an MQTT message.

/// Every event that came by MQTT has this one.
pub(crate) const QOS: &str = "mqtt_qos";
/// The payload as it came, if it was JSON and became the event's data.
pub(crate) const PAYLOAD: &str = "mqtt_payload";
/// True makes the event its topic's retained message, and false removes that.
pub(crate) const RETAIN: &str = "mqtt_retain";
/// How many of domain, type and name the topic shows, if it ends in an empty one.
pub(crate) const LEVELS: &str = "mqtt_levels";
pub(crate) const IS_UTF8: &str = "mqtt_utf8";
pub(crate) const CONTENT_TYPE: &str = "mqtt_content_type";
pub(crate) const RESPONSE_TOPIC: &str = "mqtt_response_topic";
pub(crate) const CORRELATION_DATA: &str = "mqtt_correlation_data";
/// The start of each user property's name.
pub(crate) const USER_PREFIX: &str = "mqtt_user_";

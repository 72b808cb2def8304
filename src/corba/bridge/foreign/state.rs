//! What the two directions of a bridge to a foreign service share.

use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::echoes::Echoes;
use crate::corba::bridge::client::Client;
use crate::corba::bridge::settings::Settings;
use crate::corba::key::Object;
use crate::model::Uid;

pub(in crate::corba) struct Foreign {
    pub(super) name: String,
    pub(super) settings: Settings,
    /// The consumer that the other service pushes to.
    pub(super) consumer: Object,
    /// Where that consumer publishes.
    pub(super) publisher: Mutex<Option<(Client, Uid)>>,
    pub(super) echoes: Echoes,
    pub(super) is_tao: AtomicBool,
    pub(super) was_attached: AtomicBool,
}

impl Foreign {
    pub(in crate::corba::bridge) fn new(name: String, settings: Settings, consumer: Object) -> Self {
        let (publisher, echoes, is_tao, was_attached) = Default::default();
        Self { name, settings, consumer, publisher, echoes, is_tao, was_attached }
    }

    pub fn is_at(&self, uid: Uid) -> bool {
        self.consumer.uid == uid
    }

    pub(in crate::corba::bridge) fn publish_as(&self, publisher: Option<(Client, Uid)>) {
        *self.publisher.lock() = publisher;
    }

    pub(super) async fn report_gap(&self, count: Option<u64>, cause: &str) {
        let publisher = self.publisher.lock().clone();
        if let Some((client, publisher)) = publisher {
            client.report_gap(publisher, count, cause).await.ok();
        }
    }
}

//! Properties as TAO takes them: one that is wrong stops neither the others nor the operation.

use tracing::warn;

use super::dispatch::Caller;
use super::qos::setting;
use crate::broker::Error;
use crate::cdr::{self, Reader};
use crate::model::{Domain, Property, QosErrors, QosName, Setting, Value};

impl Caller<'_> {
    /// Reads properties that are to be set.
    pub fn settings(&self, input: &mut Reader<'_>) -> cdr::Result<Vec<Setting>> {
        let is_lenient = self.corba.settings.compatibility.lenient_qos;
        let read = |property| {
            is_lenient.then(|| plain_meaning(property)).flatten().map_or_else(|| setting(property), Ok)
        };
        cdr::read_properties(input)?.iter().map(read).collect()
    }

    /// Runs `apply` with the settings. Under `lenient_qos`, it runs again without those that it refuses.
    pub async fn leniently<T, F: Future<Output = Result<T, Error>>, const N: usize>(
        &self,
        mut lists: [Vec<Setting>; N],
        apply: impl Fn([Vec<Setting>; N]) -> F,
    ) -> Result<T, Error> {
        loop {
            let outcome = apply(lists.clone()).await;
            let (errors, list) = match &outcome {
                _ if !self.corba.settings.compatibility.lenient_qos => return outcome,
                Err(Error::Qos(errors)) => (errors, &mut lists[0]),
                Err(Error::AdminProperties(errors)) => (errors, &mut lists[N - 1]),
                _ => return outcome,
            };
            if !leave_out(list, errors) {
                return outcome;
            }
            warn!(peer = %self.peer, why = errors.0.first().map(ToString::to_string), count = errors.0.len(), "property has no effect");
        }
    }
}

/// Tells whether to go on. A client that asks for persistence is never left to believe that it has it.
fn leave_out(settings: &mut Vec<Setting>, errors: &QosErrors) -> bool {
    let refused: foldhash::HashSet<&str> = errors.0.iter().map(|error| error.name.as_str()).collect();
    let count = settings.len();
    let persistent =
        [QosName::ConnectionReliability, QosName::EventReliability].map(|name| Setting::new(name, 1));
    if settings.iter().any(|one| persistent.contains(one) && refused.contains(one.name.as_str())) {
        return false;
    }
    settings.retain(|one| !refused.contains(one.name.as_str()));
    settings.len() < count
}

/// The value of a known property that came as text, as a whole `double`, or as 0 or 1 for a boolean.
fn plain_meaning(Property { name, value }: &Property) -> Option<Setting> {
    let property = QosName::named(name)?;
    let is_flag = property.spec().domain == Domain::Flag;
    let whole = |number: f64| (number.fract() == 0.0).then_some(number as i128);
    let number = match &value.value {
        Value::Text(text) => return Setting::parse(name, text).ok(),
        &Value::Double(number) => whole(number)?,
        &Value::Float(number) => whole(number.into())?,
        &Value::Integer(number) if is_flag => number,
        _ => return None,
    };
    (!is_flag || matches!(number, 0 | 1)).then(|| Setting::new(property, number))
}

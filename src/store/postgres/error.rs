//! Sorts the driver's errors by what can be done about them.

use std::error::Error;
use std::io;

use rustls::CertificateError;
use tokio_postgres::error::{Severity, SqlState};

use crate::store::StoreError;

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else { return Self::Unavailable(with_causes(&error)) };
        let (code, message) = (refusal.code(), refusal.message().to_owned());
        match code.code().get(..2) {
            _ if *code == SqlState::DISK_FULL => Self::DiskFull(message),
            Some("XX") => Self::Damaged(message),
            // A bad value, a refused login, a missing database or schema, missing rights or tables, and exceeded limits.
            Some("22" | "28" | "3D" | "3F" | "42" | "54") => Self::Unusable(message),
            _ => Self::Unavailable(message),
        }
    }
}

/// Whether the server said that it undid the statement. After any other error it may have committed.
pub(super) fn was_rolled_back(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|refusal| refusal.parsed_severity() == Some(Severity::Error))
}

/// Tells a server that is away from one that will refuse this login again.
pub(super) fn login_failure(error: tokio_postgres::Error) -> StoreError {
    if error.as_db_error().is_some() || error.is_closed() {
        return error.into();
    }
    let cause = with_causes(&error);
    let Some(failure) = error.source().and_then(|source| source.downcast_ref::<io::Error>()) else {
        return StoreError::Unusable(cause);
    };
    let remedy = match failure.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        )) => "; use a host name that the server's certificate has",
        Some(rustls::Error::InvalidCertificate(_)) => {
            "; the server needs a valid certificate from an authority in sslrootcert"
        }
        Some(_) => "",
        None => return StoreError::Unavailable(cause),
    };
    StoreError::Unusable(cause + remedy)
}

pub(super) fn no_answer() -> StoreError {
    StoreError::Unavailable("the database did not answer in time".into())
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! An OMG CORBA Notification Service with durable queues, proxy clean-up and a native protocol.

mod cdr;
mod model;

//! Shows the library's warnings as they happen, such as a change of device.

use std::fmt;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::terminal::note;

pub fn show() {
    let subscriber = tracing_subscriber::registry().with(Notes.with_filter(LevelFilter::from_level(Level::WARN)));
    tracing::subscriber::set_global_default(subscriber).expect("nothing else sets a subscriber");
}

struct Notes;

impl<S: Subscriber> Layer<S> for Notes {
    fn on_event(&self, event: &Event, _: Context<S>) {
        event.record(&mut Self);
    }
}

impl Visit for Notes {
    fn record_debug(&mut self, _: &Field, message: &dyn fmt::Debug) {
        format!("warning: {message:?}").lines().for_each(note);
    }
}

//! Shows the library's warnings as they happen, such as a change of device, and on request its placement.

use std::fmt;

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::terminal::note;

pub fn show(with_placement: bool, as_a_log: bool) {
    let level = |is_wanted| if is_wanted { Level::INFO } else { Level::WARN };
    let filter = Targets::new()
        .with_default(Level::WARN)
        .with_target("edgerun", level(as_a_log))
        .with_target("edgerun::placement", level(with_placement));
    let subscriber = tracing_subscriber::registry().with(Notes.with_filter(filter));
    tracing::subscriber::set_global_default(subscriber).expect("nothing else sets a subscriber");
}

struct Notes;

impl<S: Subscriber> Layer<S> for Notes {
    fn on_event(&self, event: &Event, _: Context<S>) {
        event.record(&mut Prefixed(if *event.metadata().level() == Level::INFO { "" } else { "warning: " }));
    }
}

struct Prefixed(&'static str);

impl Visit for Prefixed {
    fn record_debug(&mut self, _: &Field, message: &dyn fmt::Debug) {
        format!("{}{message:?}", self.0).lines().for_each(note);
    }
}

//! Tells of options that have no effect, since whoever gave one expects it to have one.

use crate::terminal::note;

/// Warns of those of the `options` that were given. Each is a flag's name, and whether it was.
pub fn warn(options: &[(&str, bool)], reason: &str) {
    for (flag, _) in options.iter().filter(|(_, is_given)| *is_given) {
        note(&format!("warning: {flag} has no effect, as {reason}"));
    }
}

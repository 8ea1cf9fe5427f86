//! The inputs of one invocation, and where they came from.

use edgerun_tasks::{Context, Input, Origin};

/// About what a group takes besides its tensors, which counts when those are tiny.
const OVERHEAD_BYTES: usize = 512;

#[derive(Default)]
pub struct Group {
    pub tensors: Vec<Vec<u8>>,
    pub context: Context,
    pub(super) media: Media,
    /// Whether it is a frame of a stream.
    pub(super) is_streamed: bool,
    /// Whether it is known that no other follows.
    pub(super) is_last: bool,
}

/// The kinds of input that have options of their own.
#[derive(Clone, Copy, Default)]
pub(super) struct Media {
    pub(super) has_pictures: bool,
    pub(super) has_sound: bool,
    pub(super) has_tables: bool,
    pub(super) has_video: bool,
}

impl Media {
    pub(super) fn add(&mut self, other: Self) {
        self.has_pictures |= other.has_pictures;
        self.has_sound |= other.has_sound;
        self.has_tables |= other.has_tables;
        self.has_video |= other.has_video;
    }
}

impl Group {
    /// Fills the next of the model's inputs from one `invocation` of `input`.
    pub(super) fn add(&mut self, input: &Input, invocation: usize) {
        self.tensors.extend(input.tensors(invocation).map(Vec::from));
        self.context.add(input, invocation);
        self.media.add(Media {
            has_pictures: matches!(input.origin, Origin::Picture { .. }),
            has_sound: matches!(input.origin, Origin::Sound { .. }),
            has_tables: matches!(input.origin, Origin::Rows(_)),
            has_video: input.position.is_some(),
        });
    }

    /// About the memory that it takes, without its photo.
    pub fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.tensors.iter().map(Vec::len).sum::<usize>()
    }
}

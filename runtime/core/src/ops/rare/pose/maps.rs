//! The maps of scores and offsets that a pose network gives.

use edgerun_kernels::Affine;

/// A position: y, and then x.
pub(super) type Point = [f32; 2];

pub(super) fn squared_distance(a: Point, b: Point) -> f32 {
    let dy = b[0] - a[0];
    let dx = b[1] - a[1];
    dy * dy + dx * dx
}

/// A tensor `[height, width, channels]` of float32 or uint8, read as real numbers.
pub(super) struct Map<'a> {
    bytes: &'a [u8],
    is_quantized: bool,
    mapping: Affine,
    pub(super) height: usize,
    pub(super) width: usize,
    channels: usize,
}

impl<'a> Map<'a> {
    pub(super) fn new(bytes: &'a [u8], size: [u32; 2], channels: usize, mapping: Affine) -> Self {
        let [height, width] = size.map(|length| length as usize);
        Self { bytes, is_quantized: bytes.len() == height * width * channels, mapping, height, width, channels }
    }

    pub(super) fn at(&self, row: usize, column: usize, channel: usize) -> f32 {
        let index = (row * self.width + column) * self.channels + channel;
        match self.is_quantized {
            true => self.mapping.dequantize(self.bytes[index].into()),
            false => f32::from_le_bytes(self.bytes.as_chunks().0[index]) * self.mapping.scale,
        }
    }

    /// The nearest point on the map.
    pub(super) fn clamp(&self, [y, x]: Point) -> Point {
        [y.max(0.0).min((self.height - 1) as f32), x.max(0.0).min((self.width - 1) as f32)]
    }

    /// Interpolates bilinearly at a point on the map.
    pub(super) fn sample(&self, [y, x]: Point, channel: usize) -> f32 {
        let neighbours = |position: f32, length: usize| {
            let low = (position as usize).min(length - 1);
            let high = (libm::ceilf(position) as usize).min(length - 1);
            (low, high, position - low as f32)
        };
        let (top, bottom, down) = neighbours(y, self.height);
        let (left, right, across) = neighbours(x, self.width);
        let along = |row| (1.0 - across) * self.at(row, left, channel) + across * self.at(row, right, channel);
        (1.0 - down) * along(top) + down * along(bottom)
    }

    /// Moves `point` by the offset that `channels` have there, `times` times over.
    pub(super) fn follow(&self, mut point: Point, channels: [usize; 2], times: usize) -> Point {
        for _ in 0..times {
            let [dy, dx] = channels.map(|channel| self.sample(point, channel));
            point = self.clamp([point[0] + dy, point[1] + dx]);
        }
        point
    }

    /// Whether no neighbour of a cell is higher than it.
    pub(super) fn is_peak(&self, row: usize, column: usize, channel: usize) -> bool {
        let around = |index: usize, length: usize| index.saturating_sub(1)..length.min(index + 2);
        let own = self.at(row, column, channel);
        !around(row, self.height)
            .any(|row| around(column, self.width).any(|column| self.at(row, column, channel) > own))
    }
}

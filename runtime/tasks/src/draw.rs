//! Draws findings on their photo.

use std::convert::Infallible;
use std::io::Cursor;

use embedded_graphics::mono_font::MonoTextStyleBuilder;
use embedded_graphics::mono_font::iso_8859_1::{FONT_6X10, FONT_9X18_BOLD};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle, PrimitiveStyleBuilder, Rectangle, StrokeAlignment};
use embedded_graphics::text::{Baseline, Text};
use image::{ImageFormat, RgbImage};

use crate::{Error, Findings, Frame, InstanceMask, Keypoint, Labels, Mask, Object, Photo, Pose};

/// Light enough to carry black text.
const PALETTE: [[u8; 3]; 8] = [
    [0, 230, 118],
    [255, 214, 0],
    [64, 196, 255],
    [255, 110, 160],
    [255, 145, 0],
    [190, 150, 255],
    [24, 255, 255],
    [198, 255, 0],
];
/// Pairs of keypoints: the face, the trunk, the arms and the legs.
const BONES: [[usize; 2]; 16] = [
    [0, 1],
    [0, 2],
    [1, 3],
    [2, 4],
    [5, 6],
    [5, 11],
    [6, 12],
    [11, 12],
    [5, 7],
    [7, 9],
    [6, 8],
    [8, 10],
    [11, 13],
    [13, 15],
    [12, 14],
    [14, 16],
];
/// YOLO gives every keypoint, and Ultralytics draws those from this score on.
const LEAST_DRAWN_SCORE: f32 = 0.25;
const MAX_CAPTION_CHARACTERS: usize = 40;

/// The upright `photo` with `findings` on it, as a file of the kind that has `extension`: png, jpg, bmp or webp.
pub fn draw(
    photo: &Photo,
    frame: &Frame,
    findings: &Findings,
    labels: &Labels,
    extension: &str,
) -> Result<Vec<u8>, Error> {
    let pixels = photo.pixels()?;
    let mut canvas =
        Canvas { scale: (pixels.width().max(pixels.height()) / 800).max(1), pixels, frame, captions: Vec::new() };
    let caption = |index: usize, share: f64| {
        let name = labels
            .get(index)
            .map_or_else(|| format!("class {index}"), |name| name.chars().take(MAX_CAPTION_CHARACTERS).collect());
        format!("{} {share:.2}", name.replace(char::is_control, "?"))
    };
    match findings {
        Findings::Classes(classes) => {
            for (rank, class) in classes.iter().enumerate() {
                canvas.caption(&caption(class.index, class.score), Point::zero(), colour(rank));
            }
        }
        Findings::Mask(mask) | Findings::People { mask, .. } => {
            canvas.tint(mask);
            for segment in mask.segments(frame).iter().filter(|segment| segment.index > 0).take(PALETTE.len()) {
                canvas.caption(&caption(segment.index, segment.share.into()), Point::zero(), colour(segment.index));
            }
        }
        Findings::Objects(objects) => objects.iter().for_each(|object| canvas.details(object)),
        Findings::Detections(_) | Findings::Poses(_) => {}
    }
    let are_turned =
        matches!(findings, Findings::Objects(objects) if objects.iter().any(|object| object.turned.is_some()));
    let boxes = findings.boxes();
    boxes.iter().filter(|_| !are_turned).for_each(|found| canvas.outline(found.bounds, colour(found.index)));
    if let Findings::Poses(poses) | Findings::People { poses, .. } = findings {
        poses.iter().enumerate().for_each(|(rank, pose)| canvas.skeleton(pose, colour(rank)));
    }
    for found in boxes {
        let corner = canvas.dot([found.bounds[0], found.bounds[1]]);
        canvas.caption(&caption(found.index, found.score.into()), corner, colour(found.index));
    }
    let format = ImageFormat::from_extension(extension).ok_or_else(|| Error::PhotoFormat(extension.into()))?;
    let mut file = Cursor::new(Vec::new());
    canvas.pixels.write_to(&mut file, format).map_err(|error| Error::Picture(error.to_string()))?;
    Ok(file.into_inner())
}

fn colour(index: usize) -> Rgb888 {
    let [red, green, blue] = PALETTE[index % PALETTE.len()];
    Rgb888::new(red, green, blue)
}

/// A photo on which each dot is `scale` pixels wide, so that text stays legible on a large one.
struct Canvas<'a> {
    pixels: RgbImage,
    scale: u32,
    frame: &'a Frame,
    captions: Vec<Rectangle>,
}

impl Canvas<'_> {
    fn dot(&self, fraction: [f32; 2]) -> Point {
        self.frame.point(fraction).map(|at| (at / self.scale as f32) as i32).into()
    }

    fn put(&mut self, shape: &impl Drawable<Color = Rgb888>) {
        let Ok(_) = shape.draw(self);
    }

    fn outline(&mut self, [left, top, right, bottom]: [f32; 4], colour: Rgb888) {
        let corner = self.dot([left, top]);
        let style =
            PrimitiveStyleBuilder::new().stroke_color(colour).stroke_width(2).stroke_alignment(StrokeAlignment::Inside);
        let opposite = self.dot([right, bottom]).component_min(Point::zero() + self.size() - Size::new(1, 1));
        self.put(&Rectangle::with_corners(corner, opposite).into_styled(style.build()));
    }

    fn line(&mut self, from: Point, to: Point, colour: Rgb888, width: u32) {
        self.put(&Line::new(from, to).into_styled(PrimitiveStyle::with_stroke(colour, width)));
    }

    /// All of `object` but its upright box.
    fn details(&mut self, object: &Object) {
        let index = object.detection.index;
        object.mask.iter().for_each(|mask| self.tint_object(mask, index));
        if let Some(turned) = object.turned {
            // A corner may lie outside the photo, and drawing takes time in step with how far.
            let reach = 2.0 * self.size().width.max(self.size().height) as f32;
            let dot = |corner| self.frame.place(corner).map(|at| (at / self.scale as f32).clamp(-reach, reach) as i32);
            let corners = turned.corners.map(|corner| Point::from(dot(corner)));
            (0..4).for_each(|side| self.line(corners[side], corners[(side + 1) % 4], colour(index), 2));
        }
        self.joints(&object.keypoints);
    }

    /// Writes above `corner`, or as far below as it takes to be inside the photo and clear of other captions.
    fn caption(&mut self, text: &str, corner: Point, colour: Rgb888) {
        let font = if self.size().width < 480 { &FONT_6X10 } else { &FONT_9X18_BOLD };
        let style = MonoTextStyleBuilder::new().font(font).text_color(Rgb888::BLACK).background_color(colour).build();
        let mut text = Text::with_baseline(text, Point::zero(), style, Baseline::Top);
        let size = text.bounding_box().size;
        let (height, last_column) = (size.height as i32, self.size().width as i32 - size.width as i32);
        text.position = Point::new(corner.x.min(last_column).max(0), (corner.y - height).max(0));
        while self.captions.iter().any(|other| !other.intersection(&text.bounding_box()).is_zero_sized()) {
            text.position.y += height;
        }
        if text.position.y < self.size().height as i32 {
            self.captions.push(text.bounding_box());
            self.put(&text);
        }
    }

    /// Class 0 is the background, and stays as it is.
    fn tint(&mut self, mask: &Mask) {
        for (x, y, pixel) in self.pixels.enumerate_pixels_mut() {
            let class = mask.class_at(self.frame.fraction([x, y].map(|at| at as f32 + 0.5)));
            if let Some(class) = class.filter(|&class| class > 0 && mask.shows(class)) {
                pixel.0 = tinted(pixel.0, class);
            }
        }
    }

    fn tint_object(&mut self, mask: &InstanceMask, class: usize) {
        let [left, top, right, bottom] = self.frame.bounds(mask.bounds());
        for y in top as u32..(bottom.ceil() as u32).min(self.pixels.height()) {
            for x in left as u32..(right.ceil() as u32).min(self.pixels.width()) {
                if mask.covers(self.frame.fraction([x, y].map(|at| at as f32 + 0.5))) {
                    self.pixels[(x, y)].0 = tinted(self.pixels[(x, y)].0, class);
                }
            }
        }
    }

    fn skeleton(&mut self, pose: &Pose, colour: Rgb888) {
        let is_shown = |point: &Keypoint| pose.detection.is_none() || point.score >= LEAST_DRAWN_SCORE;
        let shown = Vec::from_iter(pose.keypoints.iter().copied().filter(is_shown));
        let joint = |wanted| shown.iter().find(|point| point.index == wanted && pose.is_human);
        for (from, to) in BONES.into_iter().filter_map(|[from, to]| joint(from).zip(joint(to))) {
            self.line(self.dot(from.place), self.dot(to.place), colour, 3);
        }
        self.joints(&shown);
    }

    fn joints(&mut self, keypoints: &[Keypoint]) {
        for point in keypoints {
            let style = PrimitiveStyle::with_fill(Rgb888::new(255, 64, 129));
            self.put(&Circle::with_center(self.dot(point.place), 7).into_styled(style));
        }
    }
}

fn tinted(pixel: [u8; 3], class: usize) -> [u8; 3] {
    [0, 1, 2].map(|channel| pixel[channel].midpoint(PALETTE[class % PALETTE.len()][channel]))
}

impl OriginDimensions for Canvas<'_> {
    fn size(&self) -> Size {
        Size::new(self.pixels.width(), self.pixels.height()) / self.scale
    }
}

impl DrawTarget for Canvas<'_> {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, dots: I) -> Result<(), Infallible> {
        let (scale, bounds) = (self.scale, self.bounding_box());
        for Pixel(dot, colour) in dots.into_iter().filter(|Pixel(dot, _)| bounds.contains(*dot)) {
            for step in 0..scale * scale {
                let (x, y) = (dot.x as u32 * scale + step % scale, dot.y as u32 * scale + step / scale);
                self.pixels.put_pixel(x, y, [colour.r(), colour.g(), colour.b()].into());
            }
        }
        Ok(())
    }
}

//! AudioSpectrogram and Mfcc, the front end of TensorFlow's speech commands models. Both compute in f64.

use core::f64::consts::PI;

use edgerun_kernels::Input;
use edgerun_kernels::reference::fft::{self, Complex, FftShape};

use super::{Settings, float_input, output_of};
use crate::ops::prelude::*;

pub(super) const SPECTROGRAM: Implementation =
    Implementation::new(lower_spectrogram, &[Kernel::new("spectrogram", run_spectrogram)]);

operation! {
    /// From samples `[time, channel]` to `[channel, frame, bin]`.
    struct Spectrogram {
        reads { samples: Operand, window: Operand, twiddles: Operand }
        writes { output: Operand, scratch: Operand }
        parameters { channels: u32, frames: u32, stride: u32, is_squared: u32 }
    }
}

fn lower_spectrogram(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let options = Settings::of(op)?;
    let window_size = options.positive("window_size")?;
    let stride = options.positive("stride")?;
    let samples = float_input(op, 0)?;
    let [length, channels] = samples.dimensions()?;
    ensure(window_size >= 2, Problem::Option { name: "window_size", value: window_size.into() })?;
    let frames = length.checked_sub(window_size).ok_or(samples.wrong_shape("room for one window"))? / stride + 1;
    let points = window_size.next_power_of_two();
    let output = output_of(op, 0, TensorType::Float32, &[channels, frames, points / 2 + 1])?;
    op.add_work(u64::from(output.length()) * u64::from(points.ilog2()));
    // Hann's window, in its periodic form.
    let window = op.table(window_size as usize, |window: &mut [f64]| {
        let step = 2.0 * PI / window.len() as f64;
        window.iter_mut().zip(0..).for_each(|(weight, at)| *weight = 0.5 - 0.5 * libm::cos(step * f64::from(at)));
    })?;
    let twiddles = FftShape { plane: [1, points], lengths: [1, points] }.twiddle_count();
    let spectrogram = Spectrogram {
        samples: samples.operand,
        window,
        twiddles: op.table(twiddles, fft::tabulate_twiddles)?,
        output,
        scratch: op.scratch(u64::from(points) * size_of::<Complex<f64>>() as u64)?,
        channels,
        frames,
        stride,
        is_squared: (options.number("magnitude_squared")? != 0.0).into(),
    };
    op.emit(REFERENCE, &spectrogram)
}

fn run_spectrogram(call: Call) -> Outcome {
    let step: Spectrogram = call.operation();
    let mut stop = call.stop();
    let (reads, [output, scratch]) = call.open([step.output, step.scratch]);
    let [channels, frames, stride] = [step.channels, step.frames, step.stride].map(|count| count as usize);
    let spectrum = typed::<Complex<f64>>(scratch);
    for (row, bins) in typed::<f32>(output).chunks_exact_mut(spectrum.len() / 2 + 1).enumerate() {
        let first = row % frames * stride * channels + row / frames;
        let samples = reads.get::<f32>(step.samples)[first..].iter().step_by(channels);
        let weighted =
            samples.zip(reads.get::<f64>(step.window)).map(|(sample, weight)| f64::from(sample.get()) * weight.get());
        fft::transform_row(weighted, reads.get(step.twiddles), spectrum);
        for (bin, [real, imaginary]) in bins.iter_mut().zip(&*spectrum) {
            let power = (real * real + imaginary * imaginary) as f32;
            *bin = if step.is_squared == 1 { power } else { libm::sqrtf(power) };
        }
        if stop.is_due_after(16 * spectrum.len()) {
            break;
        }
    }
    DONE
}

pub(super) const MFCC: Implementation = Implementation::new(lower_mfcc, &[Kernel::new("mfcc", run_mfcc)]);

/// The least energy that a logarithm is taken of.
const ENERGY_FLOOR: f64 = 1e-12;

operation! {
    /// The sample rate is an input, so the filters are worked out at each invocation.
    struct Mfcc {
        reads { spectrogram: Operand, sample_rate: Operand, cosines: Operand }
        writes { output: Operand, shares: Operand, energies: Operand }
        parameters {
            /// The lowest and the highest frequency, in whole hertz.
            limits: [u32; 2],
        }
    }
}

/// How a bin is shared between two neighbouring triangular filters.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Share {
    /// The filter whose rising side it lies on, or [`Share::UNUSED`].
    rising: u64,
    /// The part that goes to the filter before that one.
    falling_weight: f64,
}

impl Share {
    const UNUSED: u64 = u64::MAX;
}

fn lower_mfcc(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let options = Settings::of(op)?;
    let filters = options.positive("filterbank_channel_count")?;
    let coefficients = options.positive("dct_coefficient_count")?;
    ensure(coefficients <= filters, Problem::Option { name: "dct_coefficient_count", value: coefficients.into() })?;
    let lowest = options.number("lower_frequency_limit")? as i64;
    let highest = options.positive("upper_frequency_limit")?;
    ensure((0..highest.into()).contains(&lowest), Problem::Option { name: "lower_frequency_limit", value: lowest })?;
    let spectrogram = float_input(op, 0)?;
    let [channels, frames, bins] = spectrogram.dimensions()?;
    ensure(bins >= 2, spectrogram.wrong_shape("at least 2 bins"))?;
    let cosine_count = filters.checked_mul(coefficients).ok_or(Problem::TooLarge)?;
    op.add_work(u64::from(channels * frames) * (u64::from(cosine_count) + u64::from(bins)));
    // The orthonormal DCT-II, but for its first row, which TensorFlow scales like the others.
    let cosines = op.table(cosine_count as usize, move |cosines: &mut [f64]| {
        let count = f64::from(filters);
        for (cosine, at) in cosines.iter_mut().zip(0..) {
            let angle = f64::from(at / filters) * (PI / count) * (f64::from(at % filters) + 0.5);
            *cosine = libm::sqrt(2.0 / count) * libm::cos(angle);
        }
    })?;
    let mfcc = Mfcc {
        spectrogram: spectrogram.operand,
        sample_rate: op.input(1)?.of_type(TensorType::Int32)?.scalar()?.operand,
        cosines,
        output: output_of(op, 0, TensorType::Float32, &[channels, frames, coefficients])?,
        shares: op.scratch(u64::from(bins) * size_of::<Share>() as u64)?,
        energies: op.scratch(u64::from(filters) * size_of::<f64>() as u64)?,
        limits: [lowest as u32, highest],
    };
    op.emit(REFERENCE, &mfcc)
}

/// The mel scale of HTK.
fn mel(hertz: f64) -> f64 {
    1127.0 * libm::log1p(hertz / 700.0)
}

/// Spreads `filters` evenly over the mel scale between `limits`, and says whether the spectrum reaches that far.
fn lay_out_filters(sample_rate: i32, limits: [u32; 2], filters: usize, shares: &mut [Share]) -> bool {
    let [lowest, highest] = limits.map(f64::from);
    let spacing = (mel(highest) - mel(lowest)) / (filters + 1) as f64;
    let peak = |filter: usize| mel(lowest) + spacing * (filter + 1) as f64;
    let hertz_per_bin = 0.5 * f64::from(sample_rate) / (shares.len() - 1) as f64;
    // The constant bin is always left out.
    let used = (1.5 + lowest / hertz_per_bin) as usize..=(highest / hertz_per_bin) as usize;
    let mut rising = 0;
    for (bin, share) in shares.iter_mut().enumerate() {
        share.rising = Share::UNUSED;
        if used.contains(&bin) {
            let position = mel(bin as f64 * hertz_per_bin);
            while rising < filters && peak(rising) < position {
                rising += 1;
            }
            *share = Share { rising: rising as u64, falling_weight: (peak(rising) - position) / spacing };
        }
    }
    *used.end() < shares.len()
}

fn log_energies(powers: Input<f32>, shares: &[Share], energies: &mut [f64]) {
    energies.fill(0.0);
    for (power, share) in powers.iter().zip(shares).filter(|(_, share)| share.rising != Share::UNUSED) {
        let magnitude = libm::sqrt(power.get().into());
        let falling = magnitude * share.falling_weight;
        let rising = share.rising as usize;
        if let Some(before) = rising.checked_sub(1) {
            energies[before] += falling;
        }
        if let Some(energy) = energies.get_mut(rising) {
            *energy += magnitude - falling;
        }
    }
    energies
        .iter_mut()
        .for_each(|energy| *energy = libm::log(if *energy < ENERGY_FLOOR { ENERGY_FLOOR } else { *energy }));
}

fn run_mfcc(call: Call) -> Outcome {
    let step: Mfcc = call.operation();
    let mut stop = call.stop();
    let (reads, [output, shares, energies]) = call.open([step.output, step.shares, step.energies]);
    let shares = typed::<Share>(shares);
    let energies = typed::<f64>(energies);
    let sample_rate = reads.get::<i32>(step.sample_rate)[0].get();
    ensure(sample_rate > 0, Problem::Invalid("the sample rate is not positive"))?;
    if !lay_out_filters(sample_rate, step.limits, energies.len(), shares) {
        // That is what LiteRT answers where the highest frequency is past half the sample rate.
        output.fill(0);
        return DONE;
    }
    let cosines = reads.get::<f64>(step.cosines);
    let frames = reads.get::<f32>(step.spectrogram).chunks_exact(shares.len());
    for (powers, results) in frames.zip(typed::<f32>(output).chunks_exact_mut(cosines.len() / energies.len())) {
        log_energies(powers, shares, energies);
        for (result, cosines) in results.iter_mut().zip(cosines.chunks_exact(energies.len())) {
            *result = cosines.iter().zip(&*energies).map(|(cosine, energy)| cosine.get() * energy).sum::<f64>() as f32;
        }
        if stop.is_due_after(cosines.len() + powers.len()) {
            break;
        }
    }
    DONE
}

//! Compares the fast kernels with the reference in a model that has floats.
//!
//! No tolerance suits the outputs of an arbitrary graph: a difference in a last bit can flip a comparison, or be all
//! that a subtraction leaves. So this goes operator by operator. Wherever both plans gave an operator the same inputs,
//! its outputs must be equal, or within a bound on that one operator's rounding.

use std::collections::HashMap;

use edgerun_model::{Builtin, OpCode, Operator, Subgraph, TensorType};

/// The bytes of each tensor that a run was given or wrote.
pub type Tensors = HashMap<u32, Vec<u8>>;

const EPSILON: f64 = f32::EPSILON as f64;
/// The fast `exp` gives zero below 2^-124. This also covers the absolute error of any result that underflows.
const TINY: f64 = 5e-38;

/// How far the fast kernel's float results may lie from the reference's.
#[derive(Clone, Copy, Debug)]
enum Tolerance {
    Exact,
    Within {
        absolute: f64,
        relative: f64,
    },
    /// There is no bound, or the operator reads more than its inputs.
    Unknown,
}

/// What a comparison of two runs found.
#[derive(PartialEq)]
pub enum Agreement {
    /// Every operator must be exact, so the model's outputs must be too, in any plan.
    Exact,
    Approximate,
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into())
}

/// Whether two float tensors are equal. All NaNs count as one, and so do both zeros.
pub fn are_equal(found: &[u8], expected: &[u8]) -> bool {
    are_within(found, expected, 0.0, 0.0)
}

fn are_within(found: &[u8], expected: &[u8], absolute: f64, relative: f64) -> bool {
    let is_close = |(found, expected): (f64, f64)| {
        // Next to the largest float, one result may overflow where the other does not.
        let [found, expected] = [found, expected]
            .map(|value| if relative > 0.0 { value.clamp(f32::MIN.into(), f32::MAX.into()) } else { value });
        let bound = if relative > 0.0 { absolute + relative * expected.abs() } else { absolute };
        found == expected || found.is_nan() && expected.is_nan() || (found - expected).abs() <= bound
    };
    found.len() == expected.len() && floats(found).zip(floats(expected)).all(is_close)
}

/// The largest magnitude, or infinity if there is a NaN.
fn largest(bytes: &[u8]) -> f64 {
    floats(bytes).map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}

/// The tolerance of a sum of `terms`, whose magnitudes add up to at most `total`.
///
/// In any order, with or without fused multiplications, such a sum is rounded at most `terms` times on the way from
/// any term, each time by half an `EPSILON`. Two sums are thus within `terms * EPSILON * total` of each other, and
/// twice that covers the errors of higher order. The bound holds only where nothing overflows.
fn of_sum(terms: usize, total: f64) -> Tolerance {
    let terms = terms as f64;
    match total < f64::from(f32::MAX) / 2.0 {
        true => Tolerance::Within { absolute: terms * (2.0 * EPSILON * total + TINY), relative: 0.0 },
        false => Tolerance::Unknown,
    }
}

/// The tolerance of a product of float `values` and `weights`. No result has more terms than either has elements.
fn of_product(values: &[u8], weights: &[u8], bias: &[u8]) -> Tolerance {
    let products = values.len().min(weights.len()) / size_of::<f32>();
    of_sum(products + 1, products as f64 * largest(values) * largest(weights) + largest(bias))
}

/// One plan's run of the main graph.
pub struct Run<'a> {
    pub graph: Subgraph<'a>,
    pub tensors: Tensors,
}

impl Run<'_> {
    pub fn is_float(&self, tensor: u32) -> bool {
        self.graph.tensor(tensor).is_ok_and(|tensor| tensor.element == TensorType::Float32)
    }

    /// The bytes of a tensor that was seen, or that is a constant of the file.
    fn bytes(&self, tensor: u32) -> Option<&[u8]> {
        let constant = || self.graph.tensor(tensor).ok().filter(|tensor| !tensor.is_variable);
        let seen = self.tensors.get(&tensor).map(Vec::as_slice);
        seen.or_else(|| constant().map(|tensor| tensor.data.bytes).filter(|bytes| !bytes.is_empty()))
    }

    /// The bytes of a float input, which are none if it is absent.
    fn float_input(&self, operator: &Operator, position: usize) -> Option<&[u8]> {
        let Some(tensor) = operator.input(position) else { return Some(&[]) };
        self.bytes(tensor).filter(|_| self.is_float(tensor))
    }

    fn tolerance(&self, operator: &Operator) -> Option<Tolerance> {
        let OpCode::Builtin(builtin) = operator.code else { return Some(Tolerance::Exact) };
        let input = |position| self.float_input(operator, position);
        Some(match builtin {
            Builtin::IF | Builtin::WHILE | Builtin::CALL_ONCE | Builtin::READ_VARIABLE => Tolerance::Unknown,
            Builtin::STABLEHLO_COMPOSITE => Tolerance::Unknown,
            _ if !operator.outputs.iter().any(|tensor| self.is_float(tensor)) => Tolerance::Exact,
            // Dynamic range has integer weights, and so no bound here.
            Builtin::CONV_2D | Builtin::DEPTHWISE_CONV_2D | Builtin::FULLY_CONNECTED | Builtin::BATCH_MATMUL => {
                of_product(input(0)?, input(1)?, input(2)?)
            }
            Builtin::TRANSPOSE_CONV => of_product(input(2)?, input(1)?, input(3)?),
            Builtin::MEAN | Builtin::SUM => {
                let terms = input(0)?.len() / size_of::<f32>();
                of_sum(terms, terms as f64 * largest(input(0)?))
            }
            // The kernels' own test holds them to this.
            Builtin::EXP | Builtin::LOG | Builtin::LOGISTIC | Builtin::TANH => {
                Tolerance::Within { absolute: TINY, relative: 3.0 * EPSILON }
            }
            // A result is one exponential over a sum of them, all positive. Each is within three last bits, the sum
            // adds one for each term, and the division two. A negative beta could make them overflow.
            Builtin::SOFTMAX => {
                let beta = operator.options::<edgerun_model::options::Softmax>().ok()?.beta;
                let terms = (input(0)?.len() / size_of::<f32>()) as f64;
                let is_tame = (0.0..=f32::MAX).contains(&beta) && largest(input(0)?) < f64::from(f32::MAX) / 2.0;
                is_tame.then_some(Tolerance::Within { absolute: TINY, relative: (8.0 + terms) * EPSILON })?
            }
            _ => Tolerance::Exact,
        })
    }

    /// Panics where `fast` strays from this run of the reference.
    pub fn compare(&self, fast: &Self) -> Agreement {
        let mut agreement = Agreement::Exact;
        for index in 0..self.graph.operator_count() {
            let Ok(operator) = self.graph.operator(index) else { return Agreement::Approximate };
            let tolerance = self.tolerance(&operator).unwrap_or(Tolerance::Unknown);
            if !matches!(tolerance, Tolerance::Exact) {
                agreement = Agreement::Approximate;
            }
            // An input that neither run shows, such as a state, is the same only as long as everything has been exact.
            let is_same = |tensor| match self.bytes(tensor) {
                Some(bytes) => fast.bytes(tensor) == Some(bytes),
                None => agreement == Agreement::Exact,
            };
            if !(0..operator.inputs.len()).filter_map(|position| operator.input(position)).all(is_same) {
                continue;
            }
            for tensor in operator.outputs.iter() {
                let Some((found, expected)) = fast.tensors.get(&tensor).zip(self.tensors.get(&tensor)) else {
                    continue;
                };
                let is_right = match tolerance {
                    Tolerance::Exact if self.is_float(tensor) => are_equal(found, expected),
                    Tolerance::Exact => found == expected,
                    Tolerance::Within { absolute, relative } => are_within(found, expected, absolute, relative),
                    Tolerance::Unknown => true,
                };
                assert!(is_right, "operator {index}, {:?}, is not {tolerance:?}", operator.code);
            }
        }
        agreement
    }
}

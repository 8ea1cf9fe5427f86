//! Arithmetic on pairs, and along rows.

use edgerun_kernels::reference::elementwise::{Add, Mul};
use edgerun_kernels::reference::reduce::{Reduction, ScaledSum};
use edgerun_kernels::reference::softmax::Exponential;
use edgerun_kernels::{OutputRange, Walk};
use edgerun_session::driver::{Function, Node};

use super::Builder;
use super::arithmetic::{high_product, rescale, round_shift, store};
use super::movement::{Strided, side};
use crate::graph::{Other, Tensor, Type};

impl<'g> Builder<'g, '_> {
    /// Both 8-bit operands, broadcast, and less their zero points.
    fn centred(&mut self, node: &Node, walk: &Walk, zero_points: [i32; 2]) -> [Tensor<'g>; 2] {
        [0, 1].map(|position| side(walk, position).read(self.decode(node, position)).minus(zero_points[position]))
    }

    pub(super) fn add(&mut self, node: &Node, walk: &Walk, add: &Add) -> Tensor<'g> {
        let operands = self.centred(node, walk, add.zero_points);
        let [left, right] = [0, 1].map(|side| rescale(operands[side].shift_left(add.headroom), add.multipliers[side]));
        store(rescale(left.plus(right.times(add.sign)).convert(Type::I32), add.output_multiplier), add.output)
    }

    pub(super) fn mul(&mut self, node: &Node, walk: &Walk, mul: &Mul) -> Tensor<'g> {
        let [left, right] = self.centred(node, walk, mul.zero_points);
        store(rescale(left.times(right), mul.multiplier), mul.output)
    }

    pub(super) fn integers(
        &mut self,
        node: &Node,
        walk: &Walk,
        function: Function,
        [min, max]: [i32; 2],
    ) -> Tensor<'g> {
        let [left, right] =
            [0, 1].map(|position| side(walk, position).read(self.read(node.reads[position], Type::I32)));
        let results = match function {
            Function::Add => left.plus(right),
            Function::Sub => left.minus(right),
            Function::Mul => left.times(right),
            Function::FloorDiv => {
                self.fail_if(right.equals(0));
                let quotient = left.over(right);
                let has_other_sign = left.minus(quotient.times(right)).sign().times(right.sign()).is_below(0);
                quotient.minus(has_other_sign.convert(Type::I32))
            }
        };
        results.at_least(min).at_most(max)
    }

    pub(super) fn sum(
        &mut self,
        node: &Node,
        Reduction { kept, reduced }: &Reduction,
        scales: &ScaledSum,
    ) -> Tensor<'g> {
        let both = Strided { start: 0, axes: [side(kept, 0).axes, side(reduced, 0).axes].concat() };
        let rows = both.read(self.decode(node, 0)).reshape(&[kept.count(), reduced.count()]);
        store(rescale(rows.minus(scales.zero_point).reduce("add", 1), scales.multiplier), scales.output)
    }

    pub(super) fn arg_max(&mut self, node: &Node, [length, inner, width]: [u32; 3]) -> Tensor<'g> {
        let values = self.decode(node, 0);
        let shape = [values.count() / (length * inner) as usize, length as usize, inner as usize];
        let values = values.reshape(&shape);
        let is_largest = values.equals(values.reduce("maximum", 1).broadcast(&shape, &[0, 2]));
        // Among equals, the first wins.
        let negated = is_largest.select(self.graph.iota(&shape, 1).times(-1), i32::MIN);
        negated.reduce("maximum", 1).times(-1).convert(Type::of_width(width))
    }

    pub(super) fn softmax(&mut self, node: &Node, depth: usize, exponential: &Exponential) -> Tensor<'g> {
        let values = self.decode(node, 0);
        let values = values.reshape(&[values.count() / depth, depth]);
        let table = self.constant(Type::I32, (0..=255).map(|distance| exponential.at(distance)));
        let distances = values.reduce("maximum", 1).along(0, values).minus(values);
        let powers = table.take(0, distances).reshape(&values.shape()).convert(Type::I64);
        let sums = round_shift(powers, 12).reduce("add", 1);
        let zeros = sums.leading_zeros();
        let reciprocals = one_over_one_plus(sums.shift_left(zeros).shift_right(32).and(i32::MAX));
        let shifts = 67.like(zeros).minus(zeros);
        let range = if node.is_signed { OutputRange::full::<i8>(-128) } else { OutputRange::full::<u8>(0) };
        store(round_shift(high_product(powers, reciprocals.along(0, powers)), shifts.along(0, powers)), range)
    }
}

/// The reference's three Newton steps, on fractions of 31 bits.
fn one_over_one_plus(values: Tensor) -> Tensor {
    let saturated = |values| Tensor::at_least(values, i32::MIN).at_most(i32::MAX);
    let half = values.plus(1i64 << 31).shift_right(1);
    let mut estimate = high_product(half, -1_010_580_540).plus(1_515_870_810);
    for _ in 0..3 {
        let error = (1 << 29).like(half).minus(high_product(half, estimate));
        estimate = estimate.plus(saturated(high_product(estimate, error).shift_left(2)));
    }
    saturated(estimate.times(2))
}

//! The operations on a tensor.

use super::{Graph, Name, Operation, Type};

/// The result of an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Tensor<'g> {
    pub(crate) graph: &'g Graph,
    pub(super) id: usize,
}

/// The other side of an operation on each element: a tensor of the same shape, or a number.
pub(crate) trait Other<'g> {
    fn like(self, tensor: Tensor<'g>) -> Tensor<'g>;
}

impl<'g> Other<'g> for Tensor<'g> {
    fn like(self, _: Self) -> Self {
        self
    }
}

impl<'g, N: Into<i64>> Other<'g> for N {
    fn like(self, tensor: Tensor<'g>) -> Tensor<'g> {
        tensor.graph.scalar(tensor.element(), self.into()).broadcast(&tensor.shape(), &[])
    }
}

macro_rules! each_pair {
    ($($method:ident => $operation:expr, $element:expr;)*) => {$(
        pub(crate) fn $method(self, other: impl Other<'g>) -> Self {
            let element: Option<Type> = $element;
            self.graph.push($operation, &[self, other.like(self)], element.unwrap_or(self.element()), &self.shape())
        }
    )*};
}

impl<'g> Tensor<'g> {
    pub(crate) fn element(self) -> Type {
        self.graph.0.borrow()[self.id].element
    }

    pub(crate) fn shape(self) -> Vec<usize> {
        self.graph.0.borrow()[self.id].shape.clone()
    }

    pub(crate) fn count(self) -> usize {
        self.shape().iter().product()
    }

    // Integers wrap, and their quotients round towards zero.
    each_pair! {
        plus => Operation::Plain("add"), None;
        minus => Operation::Plain("subtract"), None;
        times => Operation::Plain("multiply"), None;
        over => Operation::Plain("divide"), None;
        at_least => Operation::Plain("maximum"), None;
        at_most => Operation::Plain("minimum"), None;
        and => Operation::Plain("and"), None;
        xor => Operation::Plain("xor"), None;
        shift_left => Operation::Plain("shift_left"), None;
        shift_right => Operation::Plain("shift_right_arithmetic"), None;
        is_below => Operation::Compare("LT"), Some(Type::Bool);
        equals => Operation::Compare("EQ"), Some(Type::Bool);
    }

    fn then(self, operation: Operation, shape: &[usize]) -> Self {
        self.graph.push(operation, &[self], self.element(), shape)
    }

    pub(crate) fn abs(self) -> Self {
        self.then(Operation::Plain("abs"), &self.shape())
    }

    pub(crate) fn sign(self) -> Self {
        self.then(Operation::Plain("sign"), &self.shape())
    }

    pub(crate) fn leading_zeros(self) -> Self {
        self.then(Operation::Plain("count_leading_zeros"), &self.shape())
    }

    pub(crate) fn select(self, if_true: Self, if_false: impl Other<'g>) -> Self {
        let operands = [self, if_true, if_false.like(if_true)];
        self.graph.push(Operation::Plain("select"), &operands, if_true.element(), &self.shape())
    }

    pub(crate) fn convert(self, element: Type) -> Self {
        if element == self.element() {
            return self;
        }
        self.graph.push(Operation::Plain("convert"), &[self], element, &self.shape())
    }

    /// The same bits, as another type of the same width.
    pub(crate) fn bit_cast(self, element: Type) -> Self {
        self.graph.push(Operation::Plain("bitcast_convert"), &[self], element, &self.shape())
    }

    /// The same bytes, as one axis of integers.
    pub(crate) fn reinterpret(self, element: Type) -> Self {
        let ([from, to], flat) = ([self.element(), element].map(Type::width), self.flat());
        let (source, shape) = match from.cmp(&to) {
            std::cmp::Ordering::Equal => return flat,
            std::cmp::Ordering::Greater => (flat, vec![self.count(), from / to]),
            std::cmp::Ordering::Less => {
                (flat.reshape(&[self.count() * from / to, to / from]), vec![self.count() * from / to])
            }
        };
        self.graph.push(Operation::Plain("bitcast_convert"), &[source], element, &shape).flat()
    }

    pub(crate) fn reshape(self, shape: &[usize]) -> Self {
        if shape == self.shape() { self } else { self.then(Operation::Plain("reshape"), shape) }
    }

    pub(crate) fn flat(self) -> Self {
        self.reshape(&[self.count()])
    }

    /// Repeats it to `shape`, in which its own axes are `axes`.
    pub(crate) fn broadcast(self, shape: &[usize], axes: &[usize]) -> Self {
        if shape == self.shape() { self } else { self.then(Operation::Broadcast(axes.to_vec()), shape) }
    }

    /// Repeats one axis of values to the shape of `other`, along whose `axis` it lies.
    pub(crate) fn along(self, axis: usize, other: Self) -> Self {
        self.broadcast(&other.shape(), &[axis])
    }

    pub(crate) fn transpose(self, order: &[usize]) -> Self {
        let shape = Vec::from_iter(order.iter().map(|&axis| self.shape()[axis]));
        if order.is_sorted() { self } else { self.then(Operation::Transpose(order.to_vec()), &shape) }
    }

    pub(crate) fn reverse(self, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.then(Operation::Reverse(axes.to_vec()), &self.shape()) }
    }

    /// `count` entries of `axis`, which lie `step` apart from `start` on.
    pub(crate) fn slice(self, axis: usize, [start, count, step]: [usize; 3]) -> Self {
        let mut shape = self.shape();
        if count == shape[axis] {
            return self;
        }
        let mut ranges = Vec::from_iter(shape.iter().map(|&size| [0, size, 1]));
        (ranges[axis], shape[axis]) = ([start, start + (count - 1) * step + 1, step], count);
        self.then(Operation::Slice(ranges), &shape)
    }

    /// Puts `before` entries of `filler` at the start of `axis`, and then fills or cuts it to `length`.
    pub(crate) fn fit(self, axis: usize, [before, length]: [usize; 2], filler: i64) -> Self {
        let mut shape = self.shape();
        let (mut margins, after) = (vec![[0; 2]; shape.len()], length.saturating_sub(before + shape[axis]));
        (margins[axis], shape[axis]) = ([before, after], before + shape[axis] + after);
        let padded = match before + after {
            0 => self,
            _ => self.graph.push(
                Operation::Pad(margins),
                &[self, self.graph.scalar(self.element(), filler)],
                self.element(),
                &shape,
            ),
        };
        padded.slice(axis, [0, length, 1])
    }

    /// The product of two matrices of bytes, in 32 bits.
    pub(crate) fn dot(self, other: Self) -> Self {
        self.graph.push(Operation::Dot, &[self, other], Type::I32, &[self.shape()[0], other.shape()[1]])
    }

    /// The entries of `axis` that `indices` lists. An index past either end takes the entry there.
    pub(crate) fn take(self, axis: usize, indices: Self) -> Self {
        let mut shape = self.shape();
        shape[axis] = indices.count();
        self.graph.push(Operation::Take(axis), &[self, indices.flat()], self.element(), &shape)
    }

    fn with_start(self, name: Name) -> [Self; 2] {
        let lowest = i64::MIN >> (64 - 8 * self.element().width());
        [self, self.graph.scalar(self.element(), if name == "maximum" { lowest } else { 0 })]
    }

    /// Combines the values along `axis` with `add`, or integers with `maximum`.
    pub(crate) fn reduce(self, name: Name, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.remove(axis);
        self.graph.push(Operation::Reduce(name, axis), &self.with_start(name), self.element(), &shape)
    }

    /// The same over windows, of a size and a step for each axis.
    pub(crate) fn reduce_windows(self, name: Name, windows: &[[usize; 2]]) -> Self {
        let shape =
            Vec::from_iter(self.shape().iter().zip(windows).map(|(length, [size, step])| (length - size) / step + 1));
        self.graph.push(Operation::ReduceWindow(name, windows.to_vec()), &self.with_start(name), self.element(), &shape)
    }
}

//! Pooling and resizing.

use edgerun_kernels::reference::pool::PoolShape;
use edgerun_kernels::reference::resize::{Between, ResizeShape, Stretch};
use edgerun_kernels::{Axis, OutputRange, Window};
use edgerun_session::driver::Node;

use super::Builder;
use super::arithmetic::{round_shift, store, to_bytes};
use crate::graph::{Other, Tensor, Type};

/// The images of `values`, with `filler` wherever a window passes their edge.
pub(super) fn padded<'g>(values: Tensor<'g>, window: &Window, channels: u32, filler: i64) -> Tensor<'g> {
    let margins = |axis: Axis| [axis.padding as usize, axis.span(axis.output) as usize];
    let images =
        values.reshape(&[window.batches, window.rows.input, window.columns.input, channels].map(|size| size as usize));
    images.fit(1, margins(window.rows), filler).fit(2, margins(window.columns), filler)
}

fn images<'g>(values: Tensor<'g>, shape: &ResizeShape) -> Tensor<'g> {
    let [height, width, channels] = [shape.rows.input, shape.columns.input, shape.channels].map(|size| size as usize);
    values.reshape(&[values.count() / (height * width * channels), height, width, channels])
}

impl<'g> Builder<'g, '_> {
    fn pool(
        &mut self,
        node: &Node,
        PoolShape { window, channels }: &PoolShape,
        name: &'static str,
        filler: i64,
    ) -> Tensor<'g> {
        let [rows, columns] = [window.rows, window.columns].map(|axis| [axis.size as usize, axis.stride as usize]);
        padded(self.decode(node, 0), window, *channels, filler).reduce_windows(name, &[[1, 1], rows, columns, [1, 1]])
    }

    pub(super) fn maximum(&mut self, node: &Node, shape: &PoolShape, range: OutputRange) -> Tensor<'g> {
        store(self.pool(node, shape, "maximum", -128), range)
    }

    pub(super) fn average(&mut self, node: &Node, shape: &PoolShape, range: OutputRange) -> Tensor<'g> {
        let sums = self.pool(node, shape, "add", 0);
        let [rows, columns] = [shape.window.rows, shape.window.columns].map(|axis| {
            self.constant(Type::I32, (0..axis.output as usize).map(|output| axis.taps(output).len() as i32))
        });
        let counts = rows.along(1, sums).times(columns.along(2, sums)).at_least(1);
        store(sums.plus(sums.sign().times(counts.shift_right(1))).over(counts), range)
    }

    pub(super) fn nearest(&mut self, node: &Node, shape: &ResizeShape, element: Type) -> Tensor<'g> {
        let [rows, columns] = [shape.rows, shape.columns].map(|stretch| {
            self.constant(Type::I32, (0..stretch.output as usize).map(|index| stretch.nearest(index) as i32))
        });
        images(self.read(node.reads[0], element), shape).take(1, rows).take(2, columns)
    }

    /// The four corners in the reference's order, each with the weight of its row and of its column.
    fn corners<W: bytemuck::Pod>(
        &mut self,
        node: &Node,
        shape: &ResizeShape,
        element: Type,
        between: fn(&Stretch, usize) -> Between<W>,
    ) -> [[Tensor<'g>; 3]; 4] {
        let values = images(self.decode(node, 0), shape);
        let [rows, columns] = [shape.rows, shape.columns].map(|stretch| {
            let all = Vec::from_iter((0..stretch.output as usize).map(|index| between(&stretch, index)));
            [0, 1].map(|side| {
                let positions = self.constant(Type::I32, all.iter().map(|between| between.positions[side] as i32));
                [positions, self.constant(element, all.iter().map(|between| between.weights[side]))]
            })
        });
        [0, 1, 2, 3].map(|corner| {
            let ([row, row_weight], [column, column_weight]) = (rows[corner % 2], columns[corner / 2]);
            let values = values.take(1, row).take(2, column).convert(element);
            [values, row_weight.along(1, values), column_weight.along(2, values)]
        })
    }

    pub(super) fn bilinear(&mut self, node: &Node, shape: &ResizeShape) -> Tensor<'g> {
        if node.is_signed {
            let [a, b, c, d] =
                self.corners(node, shape, Type::I32, Stretch::fixed).map(|[values, y, x]| values.times(y).times(x));
            return store(round_shift(a.plus(b).plus(c).plus(d), 20), OutputRange::full::<i8>(0));
        }
        // A limit that is never reached stands after each step, so that XLA can neither regroup nor fuse two of them.
        let rounded = |values: Tensor<'g>| values.at_most(1 << 20);
        let terms = self
            .corners(node, shape, Type::F32, Stretch::float)
            .map(|[values, y, x]| rounded(rounded(values.times(y)).times(x)));
        let sum = terms[1..].iter().fold(terms[0], |sum, &term| rounded(sum.plus(term)));
        to_bytes(sum.plus(1.like(sum).over(2)).at_least(0).at_most(255))
    }
}

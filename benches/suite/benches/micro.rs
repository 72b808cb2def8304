//! Micro-benchmarks of CDR, filters and queues.

use cosnotify::benchmarks::{Filters, Order, Queue, Sample};
use divan::counter::ItemsCount;
use divan::{Bencher, black_box};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    divan::main();
}

mod cdr {
    use super::*;

    const BODY_BYTES: [usize; 2] = [128, 65_536];

    #[divan::bench(args = BODY_BYTES)]
    fn check_and_keep(bencher: Bencher, body: usize) {
        let sample = Sample::new(0, body);
        bencher.bench(|| black_box(&sample).read());
    }

    #[divan::bench(args = BODY_BYTES)]
    fn write(bencher: Bencher, body: usize) {
        let sample = Sample::new(0, body);
        bencher.bench(|| black_box(&sample).write());
    }

    #[divan::bench(args = BODY_BYTES)]
    fn swap_byte_order(bencher: Bencher, body: usize) {
        // An event keeps the other form once it has been made, so each round needs a new one.
        bencher.with_inputs(|| Sample::new(0, body)).bench_refs(|sample| sample.write_swapped());
    }

    #[divan::bench(args = BODY_BYTES)]
    fn decode_to_tree(bencher: Bencher, body: usize) {
        let sample = Sample::new(0, body);
        bencher.bench(|| black_box(&sample).decode());
    }
}

mod filter {
    use super::*;

    const EXPRESSIONS: [&str; 3] =
        ["$key == 0", "$key == 0 and $severity > 1", "'yard' ~ $site and $reading * 2 < 3"];

    #[divan::bench(args = EXPRESSIONS)]
    fn compile(expression: &str) -> Filters {
        Filters::new([expression.to_owned()])
    }

    #[divan::bench(args = EXPRESSIONS)]
    fn match_one(bencher: Bencher, expression: &str) {
        let (filters, sample) = (Filters::new([expression.to_owned()]), Sample::new(0, 128));
        bencher.bench(|| assert_eq!(filters.count_matches(black_box(&sample)), 1));
    }

    #[divan::bench(args = [10, 1_000, 10_000])]
    fn match_among(bencher: Bencher, count: i32) {
        let filters = Filters::new((0..count).map(|key| format!("$key == {key} and $severity > 1")));
        let samples: Vec<_> = (0..count).map(|key| Sample::new(key, 128)).collect();
        let mut samples = samples.iter().cycle();
        bencher
            .bench_local(|| assert_eq!(samples.next().map(|sample| filters.count_matches(sample)), Some(1)));
    }
}

mod queue {
    use super::*;

    const EVENTS: u64 = 1000;

    #[divan::bench(args = [Order::Fifo, Order::Priority, Order::Deadline], counter = ItemsCount::new(EVENTS))]
    fn fill_and_drain(bencher: Bencher, order: Order) {
        let mut queue = Queue::new(order);
        bencher.bench_local(|| {
            (0..EVENTS).for_each(|_| queue.push());
            (0..EVENTS).for_each(|_| assert!(queue.pop()));
        });
    }

    #[divan::bench(args = [0, 1_000_000])]
    fn push_and_pop_behind(bencher: Bencher, backlog: u64) {
        let mut queue = Queue::new(Order::Fifo);
        (0..backlog).for_each(|_| queue.push());
        bencher.bench_local(|| {
            queue.push();
            assert!(queue.pop());
        });
    }
}

//! `cargo bench -p callward-benches --bench secrets`

#![allow(clippy::unwrap_used)]

use std::hint::black_box;

use callward::config::Redaction;
use callward::scan::secret::{KnownValues, SecretScanner};
use callward_benches::{all_assignments, all_near_misses, all_secrets, ordinary_text};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};

/// Each is repeated without a break, to make one detector start over and over.
const FLOODS: [&str; 14] = [
    "key=",
    "password:\"",
    "sk-",
    "eyJhbGciOiJIUzI1NiJ9-",
    "%3D",
    "://a:b@",
    " -u",
    "4111 ",
    "user,password\n",
    "[[\"password\"],",
    "{\"name\":\"password\",\"value\":",
    "kind: Secret\n",
    "INSERT INTO t (password) VALUES (",
    "1:password=\n",
];

fn scan_sizes(
    criterion: &mut Criterion,
    name: &str,
    sizes: &[usize],
    text: impl Fn(usize) -> String,
) {
    let scanner = SecretScanner::new(&Redaction::default()).unwrap();
    let (mut group, mut findings) = (criterion.benchmark_group(name), Vec::new());
    for &size in sizes {
        let text = text(size);
        group.throughput(Throughput::BytesDecimal(text.len() as u64));
        group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter(|| {
                findings.clear();
                scanner.scan(black_box(&text), None, &mut findings);
            });
        });
    }
}

fn scan(criterion: &mut Criterion) {
    scan_sizes(criterion, "ordinary", &[4, 30, 200, 4096, 65_536, 1 << 20], ordinary_text);
    let growing = [100_000, 1_000_000];
    scan_sizes(criterion, "all secrets", &growing, |size| all_secrets(size).unwrap());
    scan_sizes(criterion, "all assignments", &growing, all_assignments);
    scan_sizes(criterion, "all near misses", &growing, all_near_misses);
    for piece in FLOODS {
        let name = format!("flood of {piece:?}");
        scan_sizes(criterion, &name, &growing, |size| piece.repeat(size / piece.len()));
    }
}

fn create(criterion: &mut Criterion) {
    let config = Redaction::default();
    criterion.bench_function("new scanner", |bencher| bencher.iter(|| SecretScanner::new(&config)));
}

fn known_values(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<String> =
        (0..10_000).map(|_| (0..40).map(|_| random.alphanumeric()).collect()).collect();
    let table = |count: usize| {
        let mut known = KnownValues::default();
        values[..count].iter().for_each(|value| known.insert(value.as_str().into()));
        known
    };
    criterion.bench_function("insert 10000 known values", |bencher| bencher.iter(|| table(10_000)));
    let text = ordinary_text(65_536);
    let mut group = criterion.benchmark_group("find known values");
    group.throughput(Throughput::BytesDecimal(text.len() as u64));
    for count in [0, 10, 10_000] {
        let known = table(count);
        group.bench_function(BenchmarkId::from_parameter(count), |bencher| {
            bencher.iter(|| known.find(black_box(&text), &mut Vec::new()));
        });
    }
}

criterion_group!(benches, scan, create, known_values);
criterion_main!(benches);

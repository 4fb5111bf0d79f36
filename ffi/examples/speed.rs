//! Times a scan through the shared library beside the same scan in Rust, and fails if the border
//! costs more than 1 µs plus 25%.
//!
//! cargo build --release -p callward-ffi --lib --example speed && target/release/examples/speed

#![allow(unsafe_code, reason = "it calls the library as C does")]

use std::error::Error;
use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::time::Instant;

use callward::{Config, Guard};
use libloading::Library;

#[repr(C)]
struct Bytes(*const u8, usize);

type Handle = *mut c_void;
type New = unsafe extern "C" fn(Bytes, &mut Handle, Handle) -> u32;
type Scan = unsafe extern "C" fn(Handle, Bytes, &mut Handle, Handle) -> u32;
type Free = unsafe extern "C" fn(Handle);

const OK: u32 = 1;
const ROUNDS: usize = 51;
/// ASCII with a little Latin-1; with a little beyond it; and many scripts, which are slower to validate.
const TEXTS: [(&str, &str); 3] = [
    ("latin", include_str!("../../benches/latency.py")),
    ("manual", include_str!("../../docs/c.md")),
    ("prose", include_str!("../../benches/prose.txt")),
];
const SIZES: [usize; 4] = [200, 4 << 10, 64 << 10, 1 << 20];

fn main() -> Result<(), Box<dyn Error>> {
    let name = libloading::library_filename("callward_ffi");
    let path = std::env::current_exe()?.with_file_name("..").join(name);
    // SAFETY: the library is our own, and the types are those of `callward.h`.
    let (new, scan, free, _library) = unsafe {
        let library = Library::new(&path)?;
        let new = *library.get::<New>("callward_guard_new")?;
        (
            new,
            *library.get::<Scan>("callward_scan")?,
            *library.get::<Free>("callward_findings_free")?,
            library,
        )
    };
    let (guard, mut handle) = (Guard::new(Config::default())?, null_mut());
    // SAFETY: the bytes outlive the call, and a null `error` is allowed.
    assert_eq!(unsafe { new(Bytes(b"{}".as_ptr(), 2), &mut handle, null_mut()) }, OK);

    println!("{:6} {:>9} {:>11} {:>11} {:>11}", "text", "bytes", "Rust µs", "C µs", "allowed µs");
    let mut is_within = true;
    for ((kind, page), size) in TEXTS.into_iter().flat_map(|text| SIZES.map(|size| (text, size))) {
        let mut text = page.repeat(size / page.len() + 1);
        text.truncate((0..=size).rfind(|end| text.is_char_boundary(*end)).unwrap_or_default());
        let in_rust = || drop(black_box(guard.scan(black_box(&text))));
        // SAFETY: the guard is live, and the findings are freed once, after a scan that worked.
        let through_c = || unsafe {
            let mut findings = null_mut();
            assert_eq!(
                scan(handle, Bytes(text.as_ptr(), text.len()), &mut findings, null_mut()),
                OK
            );
            free(findings);
        };
        let [rust, c] = medians([&in_rust, &through_c], (1 << 20) / size);
        let allowed = 1.0 + 1.25 * rust;
        println!("{kind:6} {size:>9} {rust:>11.2} {c:>11.2} {allowed:>11.2}");
        is_within &= c <= allowed;
    }
    if is_within { Ok(()) } else { Err("the border costs too much".into()) }
}

/// Microseconds a call. The two take turns, so that noise from the machine falls on both.
fn medians(subjects: [&dyn Fn(); 2], calls: usize) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..2 * ROUNDS {
        let started = Instant::now();
        (0..calls).for_each(|_| subjects[turn % 2]());
        times[turn % 2].push(started.elapsed().as_secs_f64() * 1e6 / calls as f64);
    }
    times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1)
}

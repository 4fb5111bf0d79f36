//! Gives the shared library the name under which `install.py` installs it.

fn main() {
    let abi = concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    let argument = match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("windows") => return,
        Ok("macos") => format!("-install_name,@rpath/libcallward.{abi}.dylib"),
        _ => format!("-soname,libcallward.so.{abi}"),
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{argument}");
    println!("cargo::rerun-if-changed=build.rs");
}

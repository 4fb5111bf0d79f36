//! Prints `include/callward.h` as the source would have it.

use std::path::Path;

const ADDITIONS: &str = concat!(
    "#include <string.h>\n",
    concat!("\n#define CALLWARD_VERSION \"", env!("CARGO_PKG_VERSION"), "\""),
    concat!("\n#define CALLWARD_VERSION_MAJOR ", env!("CARGO_PKG_VERSION_MAJOR")),
    concat!("\n#define CALLWARD_VERSION_MINOR ", env!("CARGO_PKG_VERSION_MINOR")),
    concat!("\n#define CALLWARD_VERSION_PATCH ", env!("CARGO_PKG_VERSION_PATCH")),
);

/// It goes inside the include guard, where cbindgen has no place for text after the types.
const HELPER: &str = "\
// Borrows a C string; null gives no bytes.
static inline callward_bytes callward_str(const char *string) {
    callward_bytes bytes = {string, string ? strlen(string) : 0};
    return bytes;
}

";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(folder.join("cbindgen.toml"))?;
    config.after_includes = Some(ADDITIONS.into());
    let builder = cbindgen::Builder::new().with_config(config).with_src(folder.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate()?.write(&mut header);
    let mut header = String::from_utf8(header)?;
    header.insert_str(header.rfind("#endif").ok_or("the include guard is missing")?, HELPER);
    print!("{header}");
    Ok(())
}

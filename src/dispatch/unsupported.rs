//! The commands of Redis 8.8 that Tallybit leaves out.

use std::sync::LazyLock;

const LEFT_OUT: &str = "\
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext \
    arop arring arscan arseek arset lolwut module pfdebug pfselftest trimslots vadd vcard vdim vemb vgetattr \
    vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

pub fn left_out_names() -> impl Iterator<Item = &'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| LEFT_OUT.split(' ').collect());
    NAMES.iter().copied()
}

pub fn left_out(name: &[u8]) -> Option<&'static str> {
    left_out_names().find(|known| known.as_bytes().eq_ignore_ascii_case(name))
}

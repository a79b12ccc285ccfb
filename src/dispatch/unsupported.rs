//! The commands of Redis 8.8 that Tallybit leaves out.

use crate::resp::Args;

const LEFT_OUT: &str = "\
    arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext \
    arop arring arscan arseek arset lolwut module pfdebug pfselftest trimslots vadd vcard vdim vemb vgetattr \
    vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim";

pub fn left_out(name: &[u8]) -> Option<&'static str> {
    LEFT_OUT
        .split(' ')
        .find(|known| known.as_bytes().eq_ignore_ascii_case(name))
}

/// The command or subcommand that a request asks for, if that is left out.
pub fn left_out_request(request: Args) -> Option<&'static str> {
    let name = request.get(0)?;
    if name.contains(&b'|') {
        return None;
    }
    left_out(name).or_else(|| left_out(&[name, b"|", request.get(1)?].concat()))
}

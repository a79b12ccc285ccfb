//! Keeping a chunk an array although its integers differ in size, by padding the narrower ones.

use crate::types::element::{Element, padding_of};

/// So many elements near a new one are taken to be like the rest.
const NEIGHBOURS: usize = 32;
/// In bytes. A short array may be this much larger than its elements would be with lengths.
const SLACK: usize = 4;

/// The width that an array needs for an encoded element of another width at `index`. `None` if not all can have
/// that, or if a length after each takes less room.
pub fn common_width(body: &[u8], width: usize, index: usize, element: &[u8]) -> Option<usize> {
    let fits = |mut cell: &[u8], width| Element::take(&mut cell).padded(width).is_some();
    if element.len() > width {
        let len = body.len() / width;
        let pays = (element.len() - width) * len <= len + SLACK;
        let all_fit = || body.chunks(width).all(|cell| fits(cell, element.len()));
        return (pays && all_fit()).then_some(element.len());
    }
    // Padding to two bytes takes no more than a length does.
    let pays = || width == 2 || is_mostly_unpadded(body.as_chunks().0, index);
    (fits(element, width) && pays()).then_some(width)
}

fn is_mostly_unpadded(cells: &[[u8; 4]], index: usize) -> bool {
    let rest = &cells[index.saturating_sub(NEIGHBOURS)..];
    let near = &rest[..rest.len().min(NEIGHBOURS)];
    let padding: u32 = near.iter().map(|&cell| padding_of(cell)).sum();
    padding as usize <= near.len() + SLACK
}

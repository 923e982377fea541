//! Finding a font for each character. DejaVu is built in, and other scripts come from the system's fonts.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use krilla::text::Font;
use parking_lot::Mutex;

type Data = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Characters that no font has are remembered, up to this many.
const MAX_MISSING: usize = 10_000;

#[derive(Clone)]
pub struct Face {
    pub font: Font,
    data: Data,
    index: u32,
}

/// A stretch of text in one font. Its width is in ems.
pub struct Run {
    pub font: Font,
    pub text: String,
    pub width: f32,
}

impl Face {
    fn new(data: Data, index: u32) -> Option<Self> {
        Some(Self { font: Font::new(Arc::clone(&data).into(), index)?, data, index })
    }

    /// `None` if it lacks the character.
    fn advance(&self, character: char) -> Option<f32> {
        let face = rustybuzz::ttf_parser::Face::parse((*self.data).as_ref(), self.index).ok()?;
        Some(f32::from(face.glyph_hor_advance(face.glyph_index(character)?)?) / f32::from(face.units_per_em()))
    }
}

pub struct Fonts {
    regular: Face,
    bold: Face,
    system: OnceLock<fontdb::Database>,
    /// The system's fonts that have been needed, and the characters that none has.
    found: Mutex<(Vec<Face>, HashSet<char>)>,
}

impl Fonts {
    pub fn new() -> Option<Self> {
        let [regular, bold] = [dejavu::sans::regular(), dejavu::sans::bold()].map(|data| Face::new(Arc::new(data), 0));
        Some(Self { regular: regular?, bold: bold?, system: OnceLock::new(), found: Mutex::default() })
    }

    pub fn runs(&self, text: &str, is_bold: bool) -> Vec<Run> {
        let mut runs = Vec::<Run>::new();
        for character in text.chars() {
            let (font, width) = self.glyph(character, is_bold);
            match runs.last_mut().filter(|run| run.font == font) {
                Some(run) => {
                    run.text.push(character);
                    run.width += width;
                }
                None => runs.push(Run { font, text: character.into(), width }),
            }
        }
        runs
    }

    /// A character's font and width. One that no font has is drawn as a box, and can still be copied and searched.
    pub fn glyph(&self, character: char, is_bold: bool) -> (Font, f32) {
        let (own, of) = (if is_bold { &self.bold } else { &self.regular }, |face: &Face| {
            Some((face.font.clone(), face.advance(character)?))
        });
        of(own).or_else(|| of(&self.fallback(character)?)).unwrap_or_else(|| (own.font.clone(), 0.6))
    }

    fn fallback(&self, character: char) -> Option<Face> {
        let (faces, missing) = &mut *self.found.lock();
        if let Some(face) = faces.iter().find(|face| face.advance(character).is_some()) {
            return Some(face.clone());
        }
        if missing.contains(&character) || missing.len() >= MAX_MISSING {
            return None;
        }
        let face = self.search(character);
        if face.is_none() && missing.insert(character) {
            tracing::warn!(
                "no installed font has U+{:04X}, so invoices show a box for it; see the manual",
                u32::from(character)
            );
        }
        faces.extend(face.clone());
        face
    }

    fn search(&self, character: char) -> Option<Face> {
        let system = self.system.get_or_init(|| {
            let mut system = fontdb::Database::new();
            system.load_system_fonts();
            system
        });
        let mut faces: Vec<_> = system.faces().collect();
        faces.sort_by_key(|it| {
            (it.style != fontdb::Style::Normal, it.weight.0.abs_diff(400), it.monospaced, &it.post_script_name)
        });
        let with_it = |data: &[u8], index| {
            rustybuzz::ttf_parser::Face::parse(data, index).ok()?.glyph_index(character)?;
            Face::new(Arc::new(data.to_vec()), index)
        };
        faces.into_iter().find_map(|face| system.with_face_data(face.id, with_it)?)
    }
}

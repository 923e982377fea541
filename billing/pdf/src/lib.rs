//! Sets an invoice on A4 pages. It knows nothing of money: everything comes as text.

mod fonts;

use krilla::{
    Document,
    geom::{PathBuilder, Point, Rect},
    metadata::Metadata,
    page::PageSettings,
    text::TextDirection,
};

use self::fonts::Fonts;

// In points.
const PAGE: (f32, f32) = (595.0, 842.0);
const MARGIN: f32 = 50.0;
const RIGHT: f32 = PAGE.0 - MARGIN;
const TEXT: f32 = 9.0;
const LINE: f32 = 13.0;
const COLUMNS: [Column; 4] =
    [Column::Left(MARGIN, 215.0), Column::Right(370.0, 98.0), Column::Right(465.0, 90.0), Column::Right(RIGHT, 76.0)];
const HALVES: [Column; 2] = [Column::Left(MARGIN, 235.0), Column::Left(310.0, 235.0)];
const FACTS: [Column; 2] = [Column::Left(MARGIN, 90.0), Column::Left(145.0, 400.0)];
const TOTALS: [Column; 2] = [Column::Right(430.0, 300.0), Column::Right(RIGHT, 110.0)];

pub struct Sheet {
    pub title: String,
    pub facts: Vec<[String; 2]>,
    /// Who it is from and to, each in several lines.
    pub parties: [String; 2],
    pub head: [String; 4],
    pub rows: Vec<[String; 4]>,
    /// The last stands out.
    pub totals: Vec<[String; 2]>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot make a PDF: {0}")]
pub struct PdfError(String);

/// Keep one, as it remembers the fonts that it has found.
pub struct Typesetter(Fonts);

/// Where the text starts or ends, and how wide it may be.
#[derive(Clone, Copy)]
enum Column {
    Left(f32, f32),
    Right(f32, f32),
}

enum Mark {
    Text { column: Column, y: f32, size: f32, is_bold: bool, text: String },
    Rule { y: f32 },
}

struct Layout<'a> {
    fonts: &'a Fonts,
    pages: Vec<Vec<Mark>>,
    page: Vec<Mark>,
    y: f32,
}

impl Typesetter {
    pub fn new() -> Result<Self, PdfError> {
        Fonts::new().map(Self).ok_or_else(|| PdfError("the built-in font is unreadable".into()))
    }

    pub fn render(&self, sheet: &Sheet) -> Result<Vec<u8>, PdfError> {
        let mut document = Document::new();
        document.set_metadata(Metadata::new().title(sheet.title.clone()));
        let pages = self.lay_out(sheet);
        for (index, marks) in pages.iter().enumerate() {
            let footer = format!("{}, page {} of {}", sheet.title, index + 1, pages.len());
            let footer = Mark::Text {
                column: Column::Right(RIGHT, 0.0),
                y: PAGE.1 - 30.0,
                size: 7.0,
                is_bold: false,
                text: footer,
            };
            let mut page = document.start_page_with(PageSettings::from_wh(PAGE.0, PAGE.1).unwrap_or_default());
            let mut surface = page.surface();
            marks.iter().chain([&footer]).for_each(|mark| self.draw(mark, &mut surface));
        }
        document.finish().map_err(|error| PdfError(format!("{error:?}")))
    }

    fn lay_out(&self, sheet: &Sheet) -> Vec<Vec<Mark>> {
        let title =
            Mark::Text { column: HALVES[0], y: MARGIN + 18.0, size: 18.0, is_bold: true, text: sheet.title.clone() };
        let mut layout = Layout { fonts: &self.0, pages: Vec::new(), page: vec![title], y: MARGIN + 32.0 };
        sheet.facts.iter().for_each(|fact| layout.row(FACTS, fact, false, None));
        layout.y += LINE;
        layout.row(HALVES, &["From".into(), "To".into()], true, None);
        layout.row(HALVES, &sheet.parties, false, None);
        layout.y += 2.0 * LINE;
        layout.head(&sheet.head);
        sheet.rows.iter().for_each(|row| layout.row(COLUMNS, row, false, Some(&sheet.head)));
        layout.rule();
        for (index, total) in sheet.totals.iter().enumerate() {
            layout.row(TOTALS, total, index + 1 == sheet.totals.len(), None);
        }
        layout.pages.push(layout.page);
        layout.pages
    }

    fn draw(&self, mark: &Mark, surface: &mut krilla::surface::Surface) {
        match *mark {
            Mark::Text { column, y, size, is_bold, ref text } => {
                let runs = self.0.runs(text, is_bold);
                let mut x = match column {
                    Column::Left(start, _) => start,
                    Column::Right(end, _) => end - runs.iter().map(|run| run.width * size).sum::<f32>(),
                };
                for run in runs {
                    surface.draw_text(Point::from_xy(x, y), run.font, size, &run.text, false, TextDirection::Auto);
                    x += run.width * size;
                }
            }
            Mark::Rule { y } => {
                let mut path = PathBuilder::new();
                Rect::from_xywh(MARGIN, y, RIGHT - MARGIN, 0.5).into_iter().for_each(|rule| path.push_rect(rule));
                path.finish().iter().for_each(|path| surface.draw_path(path));
            }
        }
    }
}

impl Layout<'_> {
    /// A row that does not fit goes to a new page, under `head` if there is one.
    fn row<const N: usize>(
        &mut self,
        columns: [Column; N],
        cells: &[String; N],
        is_bold: bool,
        head: Option<&[String; 4]>,
    ) {
        let cells: Vec<_> = columns
            .iter()
            .zip(cells)
            .map(|(&(Column::Left(_, width) | Column::Right(_, width)), text)| self.wrap(text, width, is_bold))
            .collect();
        let height = cells.iter().map(Vec::len).max().unwrap_or(1) as f32 * LINE;
        if self.y + height > PAGE.1 - MARGIN {
            self.pages.push(std::mem::take(&mut self.page));
            self.y = MARGIN;
            head.into_iter().for_each(|head| self.head(head));
        }
        for (column, lines) in columns.into_iter().zip(cells) {
            let mark =
                |(index, text)| Mark::Text { column, y: self.y + (index + 1) as f32 * LINE, size: TEXT, is_bold, text };
            self.page.extend(lines.into_iter().enumerate().map(mark));
        }
        self.y += height + 2.0;
    }

    fn head(&mut self, head: &[String; 4]) {
        self.row(COLUMNS, head, true, None);
        self.rule();
    }

    fn rule(&mut self) {
        self.page.push(Mark::Rule { y: self.y + 3.0 });
        self.y += 5.0;
    }

    /// Breaks at a space where there is one, and else anywhere.
    fn wrap(&self, text: &str, width: f32, is_bold: bool) -> Vec<String> {
        let mut lines = Vec::new();
        for mut rest in text.lines() {
            while !rest.is_empty() {
                let mut taken = 0.0;
                let overflows = |&(index, character): &(usize, char)| {
                    taken += self.fonts.glyph(character, is_bold).1 * TEXT;
                    index > 0 && taken > width
                };
                let end = rest
                    .char_indices()
                    .find(overflows)
                    .map(|(index, _)| rest[..index].rfind(' ').filter(|&it| it > 0).unwrap_or(index));
                let (line, more) = rest.split_at(end.unwrap_or(rest.len()));
                lines.push(line.to_owned());
                rest = more.trim_start();
            }
        }
        lines
    }
}

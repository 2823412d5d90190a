//! The orders a second as a bar chart.

use crate::drain::Rates;

pub fn bars(databases: &[(&str, Rates)]) -> String {
    let fastest = databases
        .iter()
        .map(|(_, rates)| rates.lapsed.iter().map(|(_, rate)| *rate).fold(rates.bulk, f64::max))
        .fold(1.0, f64::max);
    let (mut shapes, mut y) = (String::new(), 0);
    for (name, rates) in databases {
        y += 30;
        shapes +=
            &format!("<text x='12' y='{y}' font-weight='bold'>{name}, orders a second</text>\n");
        let lapsed = rates
            .lapsed
            .iter()
            .map(|(restock, rate)| (format!("lapsed, {restock}"), *rate, "#1f6feb"));
        let classic = ("the per-order loop".into(), rates.classic, "#9aa5b1");
        let bulk = ("bulk SQL, which stalls checkout".into(), rates.bulk, "#9aa5b1");
        for (label, rate, colour) in [classic].into_iter().chain(lapsed).chain([bulk]) {
            y += 24;
            let width = 400.0 * rate / fastest;
            shapes += &format!(
                "<text x='240' y='{y}' text-anchor='end'>{label}</text>\
                 <rect x='250' y='{}' width='{width:.0}' height='18' fill='{colour}'/>\
                 <text x='{:.0}' y='{y}'>{rate:.0}</text>\n",
                y - 14,
                width + 256.0,
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{}' font-family='sans-serif' font-size='14'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + 20
    )
}

//! Everything that training fixes: the regression, and the network that goes with it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::SignedDuration;

use super::features::{Frame, Layout, Origin, Past, find_cycle, find_weekend};
use super::net::Network;
use super::quantiles::Roots;
use super::regression::{self, Fitted, Regression, persistence};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ModelKind {
    /// The regression and the pre-trained network, weighed by their recent errors.
    #[default]
    Blend,
    Regression,
    /// The pre-trained network, with the regression only as one of its inputs.
    Network,
    /// The network with an LSTM added, trained on the deployment's own history.
    Lstm,
}

impl ModelKind {
    pub const ALL: [Self; 4] = [Self::Blend, Self::Regression, Self::Network, Self::Lstm];

    pub fn name(self) -> &'static str {
        match self {
            Self::Blend => "blend",
            Self::Regression => "regression",
            Self::Network => "network",
            Self::Lstm => "lstm",
        }
    }
}

impl fmt::Display for ModelKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for ModelKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|kind| kind.name() == name);
        known
            .ok_or_else(|| format!("no model is called {name:?}; choose from {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub kind: ModelKind,
    pub step: SignedDuration,
    pub layout: Layout,
    pub regression: Regression,
    pub network: Option<Arc<Network>>,
}

/// What each member of the blend says about one step.
#[derive(Clone, Copy, Debug)]
pub struct Opinions {
    pub regression: Roots,
    pub network: Roots,
    pub persistence: Roots,
    /// The rise in the root that earlier days, hours or cycles showed by this step.
    pub usual_rise: f32,
}

impl Model {
    /// For the time before the first fit.
    pub fn untrained(kind: ModelKind, step: SignedDuration, leads: usize) -> Self {
        let network = (kind != ModelKind::Regression).then(Network::pretrained);
        let layout = Layout { leads, cycle: None, weekend: None };
        Self { kind, step, layout, regression: Regression::untrained(leads), network }
    }

    /// Fits the regression. Also returns what is needed to forecast the same history out of sample.
    pub fn fit(kind: ModelKind, past: &Past, leads: usize) -> (Self, Frame, Fitted) {
        let layout = Layout { leads, cycle: find_cycle(past), weekend: find_weekend(past) };
        let frame = Frame::for_training(past, layout, 0..past.series().len());
        let fitted = regression::fit(past, &frame, leads);
        let untrained = Self::untrained(kind, past.series().step(), leads);
        (Self { layout, regression: fitted.regression.clone(), ..untrained }, frame, fitted)
    }

    /// Opinions on the steps that follow the end of history.
    pub fn consult_latest(&self, past: &Past) -> Vec<Opinions> {
        let frame = Frame::latest(past, self.layout);
        self.consult(&frame, std::iter::once((past.series().len(), &self.regression)))
    }

    /// Opinions on every lead from each origin in turn, each with its own version of the regression.
    pub fn consult<'a>(
        &self,
        frame: &Frame,
        origins: impl ExactSizeIterator<Item = (usize, &'a Regression)>,
    ) -> Vec<Opinions> {
        let leads = self.layout.leads;
        self.consult_on(frame, origins, leads, |_, place| place)
    }

    /// The same for only `count` leads from each origin. `lead_at` gives them, by the origin and their place.
    pub fn consult_on<'a>(
        &self,
        frame: &Frame,
        origins: impl ExactSizeIterator<Item = (usize, &'a Regression)>,
        count: usize,
        lead_at: impl Fn(usize, usize) -> usize,
    ) -> Vec<Opinions> {
        let rows = origins.len() * count;
        let mut batch = self.network.as_ref().map(|network| network.batch(rows));
        let (mut opinions, mut doubts) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        for (step, regression) in origins {
            let origin = Origin::new(frame, step);
            let mut batch = batch.as_mut().map(|batch| batch.at_origin(&origin, regression.typical));
            for lead in (0..count).map(|place| lead_at(step, place)) {
                let row = origin.row(lead);
                let roots = regression.predict(origin.base(), &row, lead);
                opinions.push(Opinions {
                    regression: roots,
                    network: roots,
                    persistence: persistence(origin.base(), &row),
                    usual_rise: row.usual_rise(),
                });
                doubts.push(doubt(&origin, roots[0]));
                if let Some(batch) = &mut batch {
                    batch.push(&row, lead, roots);
                }
            }
        }
        if let Some((network, batch)) = self.network.as_ref().zip(batch) {
            opinions.iter_mut().zip(network.predict(batch)).for_each(|(opinion, roots)| opinion.network = roots);
        }
        opinions.iter_mut().zip(doubts).for_each(|(opinion, doubt)| opinion.settle(doubt));
        opinions
    }
}

/// Extra room while demand is unknown, which no model has learned about: P90 rises to a quarter
/// above the median over the first hour.
fn doubt(origin: &Origin, median: f32) -> f32 {
    0.12 * median.max(0.0) * (origin.blind_for() / 3600.0).min(1.0).sqrt()
}

impl Opinions {
    /// Replaces an opinion that is not a number, and widens each to at least `doubt` at P90.
    fn settle(&mut self, doubt: f32) {
        let fallback = self.persistence;
        for roots in [&mut self.regression, &mut self.network, &mut self.persistence] {
            if !roots.iter().all(|root| root.is_finite()) {
                *roots = fallback;
            }
            for (index, reach) in [(1, 1.0), (2, 1.3), (3, 1.8)] {
                roots[index] = roots[index].max(roots[0] + reach * doubt);
            }
        }
    }
}

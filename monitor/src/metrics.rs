//! Prometheus metrics: those that are counted as things happen, and those that are read at a scrape.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::{
    Counter, CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TEXT_FORMAT, TextEncoder,
};

const NAMESPACE: &str = "culvert";

#[derive(Clone)]
pub struct Metrics(Registry);

impl Default for Metrics {
    fn default() -> Metrics {
        let metrics = Metrics(Registry::new());
        metrics.0.register(Box::new(ProcessCollector::for_self())).expect("it is the first");
        metrics
    }
}

impl Metrics {
    fn add<C: Collector + Clone + 'static>(&self, made: prometheus::Result<C>) -> C {
        let added = made.and_then(|it| self.0.register(Box::new(it.clone())).map(|()| it));
        added.expect("names and labels are constants, each used once")
    }

    pub fn counter(&self, name: &str, help: &str, labels: &[&str]) -> CounterVec {
        self.add(CounterVec::new(Opts::new(name, help).namespace(NAMESPACE), labels))
    }

    pub fn histogram(&self, name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
        self.add(HistogramVec::new(
            HistogramOpts::new(name, help).namespace(NAMESPACE).buckets(buckets.to_vec()),
            labels,
        ))
    }

    pub fn scrape(&self) -> Scrape {
        let scrape = Scrape { lasting: self.clone(), own: Metrics(Registry::new()) };
        scrape.gauges(
            "build_info",
            "The release.",
            ["version"],
            [([env!("CARGO_PKG_VERSION").to_owned()], 1.0)],
        );
        // The kernel counts by network namespace, which in a pod is the pod's own.
        let devices = procfs::net::dev_status().into_iter().flatten().filter(|(name, _)| name != "lo");
        let bytes = devices
            .fold([0, 0], |[received, sent], (_, it)| [received + it.recv_bytes, sent + it.sent_bytes]);
        for (direction, bytes) in ["receive", "transmit"].into_iter().zip(bytes) {
            let name = format!("process_network_{direction}_bytes_total");
            scrape
                .own
                .add(Counter::new(name, "Bytes of the pod, or else of the machine."))
                .inc_by(bytes as f64);
        }
        scrape
    }
}

/// One answer. A series that is not added to it is gone.
pub struct Scrape {
    lasting: Metrics,
    own: Metrics,
}

impl Scrape {
    pub fn value(&self, name: &str, help: &str, value: Option<f64>) {
        self.gauges(name, help, [], value.map(|value| ([], value)));
    }

    pub fn gauges<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([String; N], f64)>,
    ) {
        let family = self.own.add(GaugeVec::new(Opts::new(name, help).namespace(NAMESPACE), &labels));
        rows.into_iter().for_each(|(labels, value)| family.with_label_values(&labels).set(value));
    }

    pub fn counters<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([String; N], f64)>,
    ) {
        let family = self.own.counter(name, help, &labels);
        rows.into_iter().for_each(|(labels, value)| family.with_label_values(&labels).inc_by(value));
    }

    pub fn finish(self) -> Response {
        let text = TextEncoder.encode_to_string(&[self.lasting.0.gather(), self.own.0.gather()].concat());
        (
            [(header::CONTENT_TYPE, TEXT_FORMAT)],
            text.map_err(|error| (crate::probe(false), error.to_string())),
        )
            .into_response()
    }
}

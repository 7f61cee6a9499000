//! The planner's numbers that were chosen by hand. Times are in seconds.

// Readings

/// Rates are means over this long, and arrive up to as much again late.
pub const RATE_WINDOW: f64 = 60.0;
/// A rate this many times what the requests in flight account for is doubted.
/// Without it, one false reading orders replicas and enters history.
pub const SPIKE_FACTOR: f64 = 3.0;
/// Gauges are frozen once they have stood still for this many service times.
/// Without it, a dead engine's last queue keeps a fleet growing.
pub const FROZEN_SERVICE_TIMES: f64 = 3.0;
/// A replica that does this share of what queueing ones do is being passed over.
/// Without it, a trickle of requests would hide that.
pub const PASSED_OVER: f64 = 0.3;
/// A new replica's first rates, and a balancer's first requests to it, take about this many windows.
pub const SETTLING_WINDOWS: f64 = 3.0;
pub const EVENNESS_MEMORY: f64 = 21_600.0;

// The cost model

pub const LENGTH_MEMORY: f64 = 150.0;
pub const LENGTH_MEMORY_REQUESTS: f64 = 100.0;
/// Lengths vary about as much as their mean, so this many give it to some 3%.
pub const REQUESTS_FOR_USUAL_LENGTHS: f64 = 1000.0;
pub const PACE_MEMORY: f64 = 10_800.0;
/// The most replica-minutes that the readings count as, against the prior.
pub const PACE_EVIDENCE: f64 = 300.0;
/// An engine has changed when its speed, or its capacity, is off by this share.
pub const CHANGE: f64 = 0.15;
/// Until requests queue, an engine that batches is taken to run this many times the largest batch seen.
pub const BATCH_REACH: f64 = 1.5;
/// Until a queue shows, nothing is ordered for a load that batches of this size would serve.
pub const SMALLEST_USUAL_BATCH: f64 = 8.0;
/// A batch or a cache this near its limit is at it.
pub const FULL: f64 = 0.85;
/// Batches that differ by less than this are the same.
pub const SAME_BATCH: f64 = 1.05;
/// The batch is at its limit when the last so many looks at it found so many waiting, at most three at a look.
pub const QUEUE_LOOKS: f64 = 24.0;
pub const COMMON_QUEUES: f64 = 6.0;
/// A batch's mean may be this far below its limit, at a moment when the limit holds requests back.
pub const NEAR_THE_LIMIT: f64 = 0.75;
/// What a probe adds to the largest batch seen.
/// Without it, a steady fleet that counts no tokens never tries a smaller size.
pub const PROBE: f64 = 1.1;
/// Capacity is called measured once replicas have served this share of it, for this many replica-minutes in all.
/// Without the share, a light load on a stated concurrency would do.
pub const NEAR_SATURATION: f64 = 0.7;
pub const FEWEST_MINUTES: f64 = 3.0;
/// How far one replica-minute strays from the law, as a share of the steps that an idle replica makes.
pub const PACE_NOISE: f64 = 0.08;
/// Measurements of one GPU type differ by this much, which must not move replicas between spot pools.
pub const SAME_SPEED: f64 = 0.1;

// The lateness model

pub const LATENESS_MEMORY: f64 = 172_800.0;
/// Misses come in spells, so a replica's minute counts as this much of an independent trial.
pub const TRIALS_PER_REPLICA_MINUTE: f64 = 0.5;
pub const PRIOR_KNEE_SPREAD: f64 = 0.06;
pub const PRIOR_SHARPNESS: f64 = 0.6;
pub const PRIOR_SHARPNESS_SPREAD: f64 = 0.7;
pub const PRIOR_POOLING: f64 = 0.5;
pub const PRIOR_POOLING_SPREAD: f64 = 0.4;
/// A backlog at this utilisation is no matter of chance, nor of a capacity that is a little off.
pub const PLAIN_OVERLOAD: f64 = 1.1;
pub const TIME_TO_NOTICE_CHANGE: f64 = 300.0;
/// A margin takes replicas down to this share of the lightest load seen, and no further until that has been seen.
pub const LIGHTER_THAN_SEEN: f64 = 0.6;
/// Replicas are let go only while the P90 stays within this times the heaviest load seen, or under a light one.
/// At 1, fleets that count no tokens cost 0.3% more in simulation.
pub const HEAVIER_THAN_SEEN: f64 = 1.07;
pub const LIGHT_LOAD: f64 = 0.82;
/// A rise to this times the load, within one horizon, is a step.
pub const STEP: f64 = 1.5;
/// A step is met with care where the plan could load replicas over this times the heaviest load seen.
/// At 1, the demo's day costs 6% more.
pub const FAR_PAST_SEEN: f64 = 1.3;
/// Misses that the curve cannot explain for this long mean that the fleet has changed.
pub const LONGEST_SPELL: f64 = 600.0;
pub const KEPT_AFTER_CHANGE: f64 = 0.1;
/// The log-likelihood that a floor must add before misses are called unavoidable.
pub const FLOOR_EVIDENCE: f64 = 25.0;

// The price of lateness

/// The part of the error budget to aim for, since a few days' share is noisy.
pub const AIM: f64 = 0.88;
/// In a replay, the lateness that the forecasts expected counts as this many minutes of what really came.
pub const EXPECTED_MINUTES: f64 = 1800.0;
/// What came late counts up to this many times what was expected.
pub const MOST_UNEXPECTED: f64 = 3.0;
/// The price's logarithm rises by these times the debt and its square, in days' allowances.
pub const DEBT_GAIN: f64 = 0.4;
pub const SQUARED_DEBT_GAIN: f64 = 0.6;
pub const MOST_DEBT: f64 = 3.0;
pub const MOST_CREDIT: f64 = 1.0;
pub const DEBT_MEMORY: f64 = 864_000.0;
/// Lateness is chronic when its mean over this long is above the aim, with no reading counted as over so many aims.
pub const CHRONIC_MEMORY: f64 = 3600.0;
pub const WORST_CHRONIC_READING: f64 = 6.0;
/// The price rises with this power of the excess.
pub const CHRONIC_POWER: f64 = 3.0;

// Sizing

pub const STARTUP_QUANTILE: f64 = 0.75;
/// Lateness counts with this power of the load. At 1, quiet hours would be given up to pay for busy ones.
pub const LOAD_WEIGHT: f64 = 0.9;
/// A running replica is kept at the price times one, plus one for each start-up of this length.
pub const STARTUP_WORTH: f64 = 120.0;
/// A replica is kept for a load that is due within this many start-ups.
pub const KEEP_AHEAD: f64 = 2.0;
/// A replica is kept for the mean spread over this many start-ups, if that is wider than the present one.
pub const SPREAD_MEMORY_STARTUPS: f64 = 6.0;
/// The weight that a minute's forecast keeps in the next.
pub const INERTIA: f64 = 0.25;
/// Drift is the mean revision of the forecast over this long.
pub const DRIFT_MEMORY: f64 = 200.0;
/// A drift of this many times the usual is a ramp, and the forecast is raised by so many spreads while it lasts.
pub const UNUSUAL_DRIFT: f64 = 3.0;
pub const RAMP_SPREADS: f64 = 3.5;
/// The most that a ramp adds to the median's root, as a share of it. Noisy demand has spreads as large as its median.
pub const STEEPEST_RAMP: f64 = 0.15;
/// In spreads a minute. The forecast of a steady load hardly moves, so any flutter in it would be unusual.
pub const SLOWEST_RAMP: f64 = 0.15;
/// A forecaster that has just been wrong may claim any spread. It is believed up to this times its usual.
pub const WIDEST_SPREAD: f64 = 2.5;
/// No margin reaches further than this above the highest demand seen or expected.
pub const BEYOND_THE_RECORD: f64 = 1.2;
/// What is usual for a service's forecasts is the mean over this long.
pub const USUAL_MEMORY_MINUTES: f64 = 720.0;
/// A third of the spread that chance alone gives a count over ten minutes, as long requests have.
pub const NARROWEST_SPREAD: f64 = 0.01;

// The queue

pub const LOAD_MEMORY: f64 = 45.0;
/// With no queue to show for it, an overload this slight is noise.
pub const TOLERATED_OVERLOAD: f64 = 1.05;
/// Replicas ordered to clear a backlog any faster would mostly turn ready after it had gone.
pub const DRAIN_TIME: f64 = 180.0;
/// Demand that the readings hide is taken to be this share of the fleet.
pub const HIDDEN_DEMAND: f64 = 0.25;
/// How long a client of a projected fleet is taken to wait before it leaves.
pub const PATIENCE: f64 = 60.0;

// Letting go

pub const WAIT_AFTER_GROWTH: f64 = 60.0;
pub const WAIT_AFTER_START: f64 = 120.0;
pub const WAIT_AFTER_SURPRISE: f64 = 300.0;
/// The forecast takes about this long to come round to a new level.
pub const SURPRISE_MEMORY: f64 = 1200.0;
/// A fall is a surprise when it is both this share below the median and this many spreads.
pub const SURPRISING_SHARE: f64 = 0.15;
pub const SURPRISING_SPREADS: f64 = 2.0;
/// With no forecast the highest need of so long is kept, or a fleet warmed for a rise would go at a restart.
pub const WINDOW_WITHOUT_FORECAST: f64 = 600.0;
pub const MOST_SHED_A_MINUTE: f64 = 0.2;
/// Traffic is out while it is under this share of its mean over so long before.
pub const OUTAGE_SHARE: f64 = 0.1;
pub const LEVEL_BEFORE_OUTAGE_MEMORY: f64 = 600.0;
/// A longer absence is a night.
pub const LONGEST_OUTAGE: f64 = 7200.0;
/// A fleet is kept through an outage for this times the longest that history holds.
pub const BEYOND_THE_LONGEST_OUTAGE: f64 = 2.0;

// Roles and budgets

/// A role that finishes less than this share of what arrives is holding requests back, whatever its queue says.
pub const KEEPING_UP: f64 = 0.5;
/// The parts of the objective follow the roles' sizes and speeds over about this long.
pub const ROLE_SHARE_MEMORY: f64 = 21_600.0;
/// A role with no margin, or no GPUs, must still be allowed some late requests.
pub const LEAST_MARGIN_GPUS: f64 = 0.5;
pub const FAN_OUT_MEMORY: f64 = 3600.0;
/// How long a replica is expected to keep its GPUs. A start-up is paid for out of this.
pub const TENURE: f64 = 900.0;

// The spot spare

/// A burst that leaves this share of the load unserved makes a start-up's worth of requests late. A smaller one takes
/// longer to build a queue, and a larger one longer to drain it.
pub const OVERLOAD_FOR_A_STARTUP: f64 = 0.3;

// Zero

/// By then the requests that a gateway woke the service for show in its metrics.
pub const WAKE_CALL_LASTS: f64 = 60.0;
/// A service at zero is woken when its router has not been read for this long. A shorter gap is a missed scrape.
pub const WAKE_WITHOUT_READINGS: f64 = 120.0;

// Stored work

/// How busy stored and live work together keep a replica, as the gateway's default has it.
pub const STORED_UTILISATION: f64 = 0.75;
/// The longest past that stands for the room to come. A shorter one would order replicas at each day's tightest hours.
pub const SPARE_MEMORY: f64 = 21_600.0;
/// Stored requests are sized against the live ones of about this long.
pub const LIVE_SERVICE_MEMORY: f64 = 300.0;
/// This near to a deadline, only room that is spare now counts, and any lack of it orders a replica.
pub const LAST_STRETCH: f64 = 7200.0;
/// This near to a deadline, no replica that was ordered for it is let go, since its last requests may be long ones.
pub const STORED_HOLD: f64 = 1800.0;
/// Replicas are ordered to finish within the first share of the time left, and kept unless it would do within the second.
pub const STORED_ORDER_SHARE: f64 = 0.8;
pub const STORED_KEEP_SHARE: f64 = 0.6;

/// In this many seconds, an event that has begun loses half of its claim on the forecast. With none, replicas that were
/// ordered for it would be let go in its first minutes, before the models believe the jump.
pub const EVENT_HALF_LIFE: f64 = 600.0;

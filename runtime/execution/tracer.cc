#include "ferry/runtime/execution/tracer.h"

#include <utility>

#include "ferry/runtime/device/device.h"

namespace ferry {
namespace {

absl::StatusOr<std::unique_ptr<Event>> Timestamp(Stream& stream) {
  FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Event> event,
                         stream.device().CreateEvent(/*for_timing=*/true));
  FERRY_RETURN_IF_ERROR(stream.Record(*event));
  return event;
}

}  // namespace

absl::Status Tracer::Start(Stream& stream) {
  FERRY_ASSIGN_OR_RETURN(origin_, Timestamp(stream));
  FERRY_RETURN_IF_ERROR(origin_->Synchronize());
  origin_time_ = Clock::now();
  return absl::OkStatus();
}

absl::Status Tracer::OnStream(const Thunk& thunk, Lane lane, Stream& stream,
                              absl::FunctionRef<absl::Status()> enqueue) {
  Measurement measurement{&thunk, lane};
  FERRY_ASSIGN_OR_RETURN(measurement.start, Timestamp(stream));
  FERRY_RETURN_IF_ERROR(enqueue());
  FERRY_ASSIGN_OR_RETURN(measurement.end, Timestamp(stream));
  Add(std::move(measurement));
  return absl::OkStatus();
}

absl::Status Tracer::OnThisThread(const Thunk& thunk, Lane lane,
                                  absl::FunctionRef<absl::Status()> work) {
  const double start_ms = NowMs();
  FERRY_RETURN_IF_ERROR(work());
  Add({.thunk = &thunk, .lane = lane, .start_ms = start_ms, .end_ms = NowMs()});
  return absl::OkStatus();
}

double Tracer::NowMs() const {
  return std::chrono::duration<double, std::milli>(Clock::now() - origin_time_).count();
}

void Tracer::Add(Measurement measurement) {
  const std::scoped_lock lock(mutex_);
  measurements_.push_back(std::move(measurement));
}

absl::StatusOr<Trace> Tracer::Finish() {
  const std::scoped_lock lock(mutex_);
  Trace trace;
  for (Measurement& m : measurements_) {
    if (m.start != nullptr) {
      FERRY_ASSIGN_OR_RETURN(m.start_ms, m.start->MillisecondsSince(*origin_));
      FERRY_ASSIGN_OR_RETURN(m.end_ms, m.end->MillisecondsSince(*origin_));
    }
    trace.push_back({m.thunk->name(), m.thunk->Describe(), m.lane, m.start_ms, m.end_ms});
  }
  return trace;
}

}  // namespace ferry

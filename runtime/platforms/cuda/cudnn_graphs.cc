// The only file that includes cuDNN's frontend, which reports some errors by exceptions.
#include "ferry/runtime/platforms/cuda/cudnn_graphs.h"

#include "ferry/runtime/platforms/cuda/cuda_libraries.h"

#ifndef FERRY_HAS_CUDNN

namespace ferry {

absl::Status LoadCudnn() {
  return absl::NotFoundError("this build of Ferry was made without cuDNN's headers");
}

absl::StatusOr<std::unique_ptr<Cudnn>> Cudnn::Create(Device& /*device*/) { return LoadCudnn(); }

absl::StatusOr<std::unique_ptr<Cudnn>> Cudnn::ForAbsentCard(std::string_view /*properties*/,
                                                            int /*architecture*/) {
  return LoadCudnn();
}

}  // namespace ferry

#else

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>
#include <dlfcn.h>

#include <exception>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ferry/runtime/platforms/cuda/cudnn_band.h"
#include "ferry/support/shared_library.h"
#include "ferry/support/strings.h"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace ferry {
namespace {

namespace fe = cudnn_frontend;

using Graph = fe::graph::Graph;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;
using Sizes = std::vector<int64_t>;

constexpr const char* kCudnnFile = "libcudnn.so.9";

absl::Status Check(fe::error_t error, std::string_view step, absl::StatusCode code) {
  if (error.is_good()) return absl::OkStatus();
  // After its summary, a message has a line for each kernel that was tried. The first will do.
  std::string message = error.get_message();
  if (const size_t end = message.find('\n'); end != std::string::npos) message[end] = ' ';
  return {code, Cat("cuDNN could not ", step, ": ", message.substr(0, message.find('\n')))};
}

absl::Status Check(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  return absl::InternalError(Cat(call, " failed with ", fe::detail::get_error_string(status)));
}

template <typename Function>
auto Catching(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::exception& error) {
    return absl::InternalError(Cat("cuDNN's frontend failed: ", error.what()));
  }
}

absl::StatusOr<fe::DataType_t> DataTypeOf(ElementType type) {
  if (type == ElementType::kF16) return fe::DataType_t::HALF;
  if (type == ElementType::kBF16) return fe::DataType_t::BFLOAT16;
  if (type == ElementType::kF32) return fe::DataType_t::FLOAT;
  return absl::UnimplementedError(Cat("cuDNN is not given arrays of ", Spelling(type)));
}

struct Array {
  Sizes dims;
  Sizes strides;
  fe::DataType_t type = fe::DataType_t::FLOAT;
};

// Each array's identifier is its place among the plan's.
class GraphBuilder {
 public:
  GraphBuilder(Graph& graph, fe::DataType_t type) : graph_(&graph) {
    graph_->set_io_data_type(type)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
  }

  Tensor Input(int place, const Array& array) {
    fe::graph::Tensor_attributes tensor;
    Describe(tensor, place, array);
    return graph_->tensor(tensor);
  }

  static void Output(const Tensor& tensor, int place, const Array& array) {
    Describe(tensor->set_output(true), place, array);
  }

  static int64_t IdentifierOf(size_t place) { return static_cast<int64_t>(place) + 1; }

 private:
  static void Describe(fe::graph::Tensor_attributes& tensor, int place, const Array& array) {
    tensor.set_name(Cat("array", place))
        .set_uid(IdentifierOf(place))
        .set_dim(array.dims)
        .set_stride(array.strides)
        .set_data_type(array.type);
  }

  Graph* graph_;
};

template <typename Attributes>
Attributes AttentionAttributes(const AttentionDescriptor& attention, const CudnnBand& band,
                               const Tensor& bias) {
  Attributes attributes;
  if (bias != nullptr) attributes.set_bias(bias);
  attributes.set_attn_scale(static_cast<float>(attention.scale));
  if (band.from_bottom_right) {
    attributes.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT);
  }
  if (band.left) attributes.set_diagonal_band_left_bound(*band.left);
  if (band.right) attributes.set_diagonal_band_right_bound(*band.right);
  return attributes;
}

// cuDNN repeats a bias along its axes of size 1, whose strides must not be zero.
absl::StatusOr<Array> BiasArray(const AttentionDescriptor& attention) {
  const ScoreStrides& bias = *attention.bias;
  FERRY_ASSIGN_OR_RETURN(const fe::DataType_t type, DataTypeOf(attention.bias_type));
  Array array = {{attention.batch, attention.heads, attention.queries, attention.keys},
                 {bias.batch, bias.head, bias.query, bias.key},
                 type};
  for (int i = 3; i >= 0; --i) {
    if (array.strides[i] != 0) continue;
    array.dims[i] = 1;
    array.strides[i] = i == 3 ? 1 : array.strides[i + 1] * array.dims[i + 1];
  }
  return array;
}

absl::Status AddCall(Graph& graph, const AttentionDescriptor& attention) {
  if (ByteWidth(attention.type) != 2 || attention.has_bias_gradient) {
    return absl::UnimplementedError(
        "cuDNN's attention is given only f16 and bf16, and no gradient for a bias");
  }
  FERRY_ASSIGN_OR_RETURN(const fe::DataType_t type, DataTypeOf(attention.type));
  FERRY_ASSIGN_OR_RETURN(const CudnnBand band, CudnnBandOf(attention));
  const auto heads = [&](int64_t count, int64_t length, int64_t size, const HeadStrides& strides) {
    return Array{{attention.batch, count, length, size},
                 {strides.batch, strides.head, strides.position, 1},
                 type};
  };
  const int64_t queries = attention.queries;
  const Array query = heads(attention.heads, queries, attention.head_size, attention.query);
  const Array key = heads(attention.key_heads, attention.keys, attention.head_size, attention.key);
  const Array value =
      heads(attention.key_heads, attention.keys, attention.value_size, attention.value);
  const Array output = heads(attention.heads, queries, attention.value_size, attention.output);
  const Array statistics = {{attention.batch, attention.heads, queries, 1},
                            {attention.heads * queries, queries, 1, 1}};

  GraphBuilder b(graph, type);
  const Tensor q = b.Input(kCudnnQuery, query);
  const Tensor k = b.Input(kCudnnKey, key);
  const Tensor v = b.Input(kCudnnValue, value);
  Tensor bias;
  if (attention.bias) {
    FERRY_ASSIGN_OR_RETURN(const Array array, BiasArray(attention));
    bias = b.Input(kCudnnBias, array);
  }
  if (attention.is_gradient) {
    const Tensor o = b.Input(kCudnnOutput, output);
    const Tensor d_o = b.Input(kCudnnOutputGradient, output);
    const auto [d_q, d_k, d_v] = graph.sdpa_backward(
        q, k, v, o, d_o, b.Input(kCudnnStatistics, statistics),
        AttentionAttributes<fe::graph::SDPA_backward_attributes>(attention, band, bias));
    GraphBuilder::Output(d_q, kCudnnQueryGradient, query);
    GraphBuilder::Output(d_k, kCudnnKeyGradient, key);
    GraphBuilder::Output(d_v, kCudnnValueGradient, value);
    return absl::OkStatus();
  }
  auto attributes = AttentionAttributes<fe::graph::SDPA_attributes>(attention, band, bias);
  attributes.set_generate_stats(true);
  const auto [o, log_sums] = graph.sdpa(q, k, v, attributes);
  GraphBuilder::Output(o, kCudnnOutput, output);
  GraphBuilder::Output(log_sums, kCudnnStatistics, statistics);
  return absl::OkStatus();
}

// cuDNN takes two axes or three.
Sizes AlongAxes(const ConvolutionDescriptor& call, auto property) {
  Sizes values;
  for (size_t i = call.axes[0] == ConvolutionAxis{} ? 1 : 0; i < call.axes.size(); ++i) {
    values.push_back(std::invoke(property, call.axes[i]));
  }
  return values;
}

// Its dimensions are listed with the features second, but lie with the features last.
Array FeaturesLast(int64_t count, int64_t features, const Sizes& positions, fe::DataType_t type) {
  Array array = {{count, features}, Sizes(positions.size() + 2, 1), type};
  array.dims.insert(array.dims.end(), positions.begin(), positions.end());
  int64_t stride = features;
  for (size_t i = array.dims.size() - 1; i >= 2; stride *= array.dims[i--]) {
    array.strides[i] = stride;
  }
  array.strides[0] = stride;
  return array;
}

template <typename Attributes>
Attributes ConvolutionAttributes(const ConvolutionDescriptor& call) {
  Attributes attributes;
  attributes.set_pre_padding(AlongAxes(call, &ConvolutionAxis::padding))
      .set_post_padding(AlongAxes(call, &ConvolutionAxis::padding_after))
      .set_stride(AlongAxes(call, &ConvolutionAxis::stride))
      .set_dilation(AlongAxes(call, &ConvolutionAxis::dilation))
      .set_convolution_mode(fe::ConvolutionMode_t::CROSS_CORRELATION);
  return attributes;
}

// cuDNN infers the groups from the features of the input and of the kernel.
absl::Status AddCall(Graph& graph, const ConvolutionDescriptor& call) {
  if (call.kernel_outputs_last) {
    return absl::UnimplementedError("cuDNN is given only kernels whose output features come first");
  }
  FERRY_ASSIGN_OR_RETURN(const fe::DataType_t type, DataTypeOf(call.type));
  FERRY_ASSIGN_OR_RETURN(const fe::DataType_t result_type, DataTypeOf(call.result_type));
  const auto type_if = [&](ConvolutionKind kind) { return call.kind == kind ? result_type : type; };
  const int64_t outputs = call.groups * call.output_features;
  const Array input = FeaturesLast(call.images, call.groups * call.input_features,
                                   AlongAxes(call, &ConvolutionAxis::inputs),
                                   type_if(ConvolutionKind::kInputGradient));
  const Array output =
      FeaturesLast(call.images, outputs, AlongAxes(call, &ConvolutionAxis::outputs),
                   type_if(ConvolutionKind::kForward));
  const Array kernel =
      FeaturesLast(outputs, call.input_features, AlongAxes(call, &ConvolutionAxis::taps),
                   type_if(ConvolutionKind::kKernelGradient));
  GraphBuilder b(graph, type);
  if (call.kind == ConvolutionKind::kForward) {
    const auto attributes = ConvolutionAttributes<fe::graph::Conv_fprop_attributes>(call);
    GraphBuilder::Output(graph.conv_fprop(b.Input(0, input), b.Input(1, kernel), attributes), 2,
                         output);
  } else if (call.kind == ConvolutionKind::kInputGradient) {
    const auto attributes = ConvolutionAttributes<fe::graph::Conv_dgrad_attributes>(call);
    GraphBuilder::Output(graph.conv_dgrad(b.Input(0, output), b.Input(1, kernel), attributes), 2,
                         input);
  } else {
    const auto attributes = ConvolutionAttributes<fe::graph::Conv_wgrad_attributes>(call);
    GraphBuilder::Output(graph.conv_wgrad(b.Input(1, output), b.Input(0, input), attributes), 2,
                         kernel);
  }
  return absl::OkStatus();
}

// Kernels that would round more than the descriptor allows.
std::vector<fe::NumericalNote_t> UnwantedNotes(const ConvolutionDescriptor& call) {
  using enum fe::NumericalNote_t;
  std::vector notes = {DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION};
  if (call.type == ElementType::kF32 && !call.allow_tf32) {
    notes.insert(notes.end(), {TENSOR_CORE, WINOGRAD, FFT});
  }
  return notes;
}

// A handle serves one thread at a time.
struct Session {
  Device* device = nullptr;
  cudnnHandle_t handle = nullptr;
  std::shared_ptr<fe::DeviceProperties> absent_card;  // In place of those two.
  int absent_architecture = 0;
  std::mutex mutex;
};

class BuiltPlan final : public CudnnPlan {
 public:
  BuiltPlan(Session& session, std::shared_ptr<Graph> graph, int64_t scratch_bytes)
      : session_(session), graph_(std::move(graph)), scratch_bytes_(scratch_bytes) {}

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  absl::Status Enqueue(Stream& stream, absl::Span<void* const> arrays,
                       DeviceMemory scratch) override {
    if (session_.device == nullptr) return absl::FailedPreconditionError("this plan has no card");
    if (scratch.size < scratch_bytes_) {
      return absl::InvalidArgumentError(Cat("a call of cuDNN has ", scratch.size,
                                            " bytes of scratch memory, expected ", scratch_bytes_));
    }
    std::unordered_map<int64_t, void*> addresses;
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (arrays[i] != nullptr) addresses.emplace(GraphBuilder::IdentifierOf(i), arrays[i]);
    }
    FERRY_RETURN_IF_ERROR(session_.device->MakeCurrent());
    const std::scoped_lock lock(session_.mutex);
    return Catching([&] {
      auto* native = static_cast<cudaStream_t>(stream.native_handle());
      FERRY_RETURN_IF_ERROR(
          Check(fe::detail::set_stream(session_.handle, native), "cudnnSetStream"));
      absl::Status status = Check(graph_->execute(session_.handle, addresses, scratch.data),
                                  "run a plan", absl::StatusCode::kInternal);
      // The stream may be gone by the time that the handle builds another plan.
      status.Update(Check(fe::detail::set_stream(session_.handle, nullptr), "cudnnSetStream"));
      return status;
    });
  }

 private:
  Session& session_;
  std::shared_ptr<Graph> graph_;
  int64_t scratch_bytes_;
};

class LoadedCudnn final : public Cudnn {
 public:
  LoadedCudnn(Device& device, cudnnHandle_t handle) : session_{&device, handle} {}
  LoadedCudnn(std::shared_ptr<fe::DeviceProperties> card, int architecture)
      : session_{.absent_card = std::move(card), .absent_architecture = architecture} {}
  ~LoadedCudnn() override {
    if (session_.device == nullptr) return;
    session_.device->WarnIfError(Catching(
        [&] { return Check(fe::detail::destroy_handle(session_.handle), "cudnnDestroy"); }));
  }

  absl::StatusOr<std::unique_ptr<CudnnPlan>> Plan(const AttentionDescriptor& attention,
                                                  int64_t scratch_bytes) override {
    return Catching([&] { return Build(attention, {}, scratch_bytes); });
  }

  absl::StatusOr<std::unique_ptr<CudnnPlan>> Plan(const ConvolutionDescriptor& convolution,
                                                  int64_t scratch_bytes) override {
    return Catching([&] { return Build(convolution, UnwantedNotes(convolution), scratch_bytes); });
  }

 private:
  absl::StatusOr<std::unique_ptr<CudnnPlan>> Build(const auto& call,
                                                   const std::vector<fe::NumericalNote_t>& unwanted,
                                                   int64_t scratch_bytes) {
    constexpr auto kDeclined = absl::StatusCode::kUnimplemented;
    const std::scoped_lock lock(session_.mutex);
    auto owner = std::make_shared<Graph>();
    Graph& graph = *owner;
    if (session_.device != nullptr) {
      FERRY_RETURN_IF_ERROR(session_.device->MakeCurrent());
    } else {
      graph.set_device_properties(session_.absent_card)
          .set_sm_version(session_.absent_architecture);
    }
    FERRY_RETURN_IF_ERROR(AddCall(graph, call));
    FERRY_RETURN_IF_ERROR(Check(graph.validate(), "take the call", kDeclined));
    FERRY_RETURN_IF_ERROR(
        Check(graph.build_operation_graph(session_.handle), "take the call", kDeclined));
    FERRY_RETURN_IF_ERROR(
        Check(graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}),
              "suggest a kernel", kDeclined));
    graph.deselect_numeric_notes(unwanted).deselect_workspace_greater_than(scratch_bytes);
    FERRY_RETURN_IF_ERROR(Check(graph.check_support(), "find a kernel", kDeclined));
    FERRY_RETURN_IF_ERROR(Check(graph.build_plans(), "build a plan", kDeclined));

    // This also counts what the frontend takes for itself, which the filter did not.
    int64_t wanted = 0;
    FERRY_RETURN_IF_ERROR(Check(graph.get_workspace_size(wanted), "size a plan", kDeclined));
    if (wanted > scratch_bytes) {
      return absl::UnimplementedError(Cat(
          "cuDNN wants ", wanted, " bytes of scratch memory, expected at most ", scratch_bytes));
    }
    return std::make_unique<BuiltPlan>(session_, std::move(owner), wanted);
  }

  Session session_;
};

absl::Status Load() {
  FERRY_ASSIGN_OR_RETURN(SharedLibrary library, SharedLibrary::Open("cuDNN", {kCudnnFile}));
  decltype(&cudnnGetCudartVersion) runtime_version = nullptr;
  library.Require("cudnnGetCudartVersion", runtime_version);
  FERRY_RETURN_IF_ERROR(library.status());
  // The frontend looks for these by their bare names, which find them wherever they were loaded
  // from.
  const std::string runtime = Cat("libcudart.so.", runtime_version() / 1000);
  FERRY_RETURN_IF_ERROR(SharedLibrary::Open("the CUDA runtime for cuDNN", {runtime}).status());
  fe::cudnn_dlhandle = dlopen(kCudnnFile, RTLD_LAZY | RTLD_NOLOAD);
  if (fe::cudnn_dlhandle != nullptr) return absl::OkStatus();
  return absl::NotFoundError(Cat("the file named ", kCudnnFile, " is another library"));
}

}  // namespace

absl::Status LoadCudnn() {
  static const auto& status = *new absl::Status(Load());
  return status;
}

absl::StatusOr<std::unique_ptr<Cudnn>> Cudnn::Create(Device& device) {
  FERRY_RETURN_IF_ERROR(LoadCudnn());
  FERRY_RETURN_IF_ERROR(device.MakeCurrent());
  cudnnHandle_t handle = nullptr;
  FERRY_RETURN_IF_ERROR(
      Catching([&] { return Check(fe::detail::create_handle(&handle), "cudnnCreate"); }));
  return std::make_unique<LoadedCudnn>(device, handle);
}

absl::StatusOr<std::unique_ptr<Cudnn>> Cudnn::ForAbsentCard(std::string_view properties,
                                                            int architecture) {
  FERRY_RETURN_IF_ERROR(LoadCudnn());
  auto card = std::make_shared<fe::DeviceProperties>();
  FERRY_RETURN_IF_ERROR(Catching([&] {
    return Check(card->deserialize({properties.begin(), properties.end()}),
                 "read a card's properties", absl::StatusCode::kInvalidArgument);
  }));
  return std::make_unique<LoadedCudnn>(std::move(card), architecture);
}

}  // namespace ferry

#endif

// The syntaxes of windows and of a convolution's dimension labels.

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "ferry/ir/text/values.h"
#include "ferry/support/strings.h"

namespace ferry {
namespace {

// One `name=1x2x3` of a window.
struct WindowPart {
  std::string_view name;
  void (*read)(Scanner& in, WindowDimension& dimension);
  std::string (*text)(const WindowDimension& dimension);
};

template <int64_t WindowDimension::* Member>
constexpr WindowPart IntegerPart(std::string_view name) {
  return {name, [](Scanner& in, WindowDimension& it) { it.*Member = in.Integer(); },
          [](const WindowDimension& it) { return Cat(it.*Member); }};
}

constexpr std::array kWindowParts = {
    IntegerPart<&WindowDimension::size>("size"),
    IntegerPart<&WindowDimension::stride>("stride"),
    WindowPart{"pad",
               [](Scanner& in, WindowDimension& it) {
                 it.pad_low = in.Integer();
                 in.Expect("_");
                 it.pad_high = in.Integer();
               },
               [](const WindowDimension& it) { return Cat(it.pad_low, "_", it.pad_high); }},
    IntegerPart<&WindowDimension::base_dilation>("lhs_dilate"),
    IntegerPart<&WindowDimension::window_dilation>("rhs_dilate"),
    WindowPart{"rhs_reversal",
               [](Scanner& in, WindowDimension& it) { it.reversed = in.Integer() != 0; },
               [](const WindowDimension& it) { return std::string(it.reversed ? "1" : "0"); }},
};

void ReadWindowPart(Scanner& in, const WindowPart& part, Window& window) {
  const int64_t start = in.NextOffset();
  const size_t rank = window.size();  // Zero until the first part has set it.
  size_t count = 0;
  do {
    if (count == window.size()) window.emplace_back();
    part.read(in, window[count++]);
  } while (in.AcceptAdjacent('x'));
  if (rank != 0 && count != rank) {
    in.Fail(in.RangeFrom(start), Cat("'", part.name, "' has ", count, " dimensions, expected ",
                                     rank, " like the rest of the window"));
  }
}

// One of the three words of dim_labels: where its two letters and its digits stand.
struct LabelWord {
  std::string_view letters;
  std::array<int64_t ConvolutionAttrs::*, 2> lettered;
  Dims ConvolutionAttrs::* spatial;
  std::string_view separator;
};

using Conv = ConvolutionAttrs;
constexpr std::array kLabelWords = {
    LabelWord{"bf", {&Conv::input_batch, &Conv::input_feature}, &Conv::input_spatial, "_"},
    LabelWord{"io",
              {&Conv::kernel_input_feature, &Conv::kernel_output_feature},
              &Conv::kernel_spatial,
              "->"},
    LabelWord{"bf", {&Conv::output_batch, &Conv::output_feature}, &Conv::output_spatial, ""},
};

void ReadLabelWord(Scanner& in, const LabelWord& word, ConvolutionAttrs& convolution) {
  const std::string_view text = in.Run([](char c) { return absl::ascii_isalnum(c); });
  const size_t spatial_rank = std::max<size_t>(text.size(), 2) - 2;
  const std::string labels =
      Cat(word.letters, std::string_view("0123456789").substr(0, spatial_rank));
  if (!std::ranges::is_permutation(text, labels)) {
    in.Fail(in.RangeOf(text),
            Cat("found the labels '", text, "', expected '", labels, "' in some order"));
    return;
  }
  for (size_t i = 0; i < 2; ++i) convolution.*word.lettered[i] = text.find(labels[i]);
  for (const char digit : labels.substr(2)) (convolution.*word.spatial).push_back(text.find(digit));
}

}  // namespace

void WindowSyntax::Read(Scanner& in, Window& window) {
  in.Expect("{");
  while (in.ok() && !in.Accept("}")) {
    const auto part = std::ranges::find(kWindowParts, in.PeekWord(), &WindowPart::name);
    if (part == kWindowParts.end()) {
      in.FailExpected("size, stride, pad, lhs_dilate, rhs_dilate, rhs_reversal or '}'");
      return;
    }
    in.Expect(part->name);
    in.Expect("=");
    ReadWindowPart(in, *part, window);
  }
}

void WindowSyntax::Write(const Window& window, std::string& out) {
  out += '{';
  for (const WindowPart& part : kWindowParts) {
    const bool is_size = &part == kWindowParts.data();
    const auto is_worth_writing = [&](const WindowDimension& dimension) {
      return is_size || part.text(dimension) != part.text({});
    };
    if (std::ranges::none_of(window, is_worth_writing)) continue;
    Append(out, is_size ? "" : " ", part.name);
    for (const WindowDimension& dimension : window) {
      Append(out, &dimension == window.data() ? "=" : "x", part.text(dimension));
    }
  }
  out += '}';
}

void DimLabelsSyntax::Read(Scanner& in, ConvolutionAttrs& convolution) {
  for (const LabelWord& word : kLabelWords) {
    ReadLabelWord(in, word, convolution);
    if (!word.separator.empty()) in.Expect(word.separator);
  }
}

void DimLabelsSyntax::Write(const ConvolutionAttrs& convolution, std::string& out) {
  for (const LabelWord& word : kLabelWords) {
    const Dims& spatial = convolution.*word.spatial;
    for (int64_t dim = 0; dim < std::ssize(spatial) + 2; ++dim) {
      if (dim == convolution.*word.lettered[0]) {
        out += word.letters[0];
      } else if (dim == convolution.*word.lettered[1]) {
        out += word.letters[1];
      } else {
        Append(out, std::ranges::find(spatial, dim) - spatial.begin());
      }
    }
    out += word.separator;
  }
}

}  // namespace ferry

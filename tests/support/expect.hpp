// Assertions that all the tests share.
#pragma once

#include <gtest/gtest.h>
#include <tapegrad/core/tensor.hpp>

#include <cmath>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace tg = tapegrad;

/// Whether `x` holds `wanted` in row-major order, to `tolerance * (1 + |wanted|)`. NaNs and infinities match exactly.
inline testing::AssertionResult holds(const tg::Tensor& x, const std::vector<double>& wanted, double tolerance = 1e-6) {
  const std::vector<double> got = x.to_vector<double>();
  if (got.size() != wanted.size())
    return testing::AssertionFailure() << x << " has not " << wanted.size() << " elements";
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (same || (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= tolerance * (1 + std::abs(wanted[i]))))
      continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i] << ", in " << x;
  }
  return testing::AssertionSuccess();
}

/// Whether `x` has the shape and the values of `wanted`. A tolerance of 0 asks for equal values.
inline testing::AssertionResult matches(const tg::Tensor& x, const tg::Tensor& wanted, double tolerance = 1e-6) {
  if (x.shape() != wanted.shape()) return testing::AssertionFailure() << x.shape() << " is not " << wanted.shape();
  return holds(x, wanted.to_vector<double>(), tolerance);
}

/// Whether `action` throws tg::Error with all of `words` in its message.
testing::AssertionResult refuses(const auto& action, std::initializer_list<std::string_view> words) {
  try {
    action();
  } catch (const tg::Error& error) {
    for (const std::string_view word : words) {
      if (std::string_view(error.what()).find(word) != std::string_view::npos) continue;
      return testing::AssertionFailure() << "\"" << word << "\" is not in: " << error.what();
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// The expression must throw tg::Error with all the given words in its message.
#define EXPECT_REFUSED(expression, ...) EXPECT_TRUE(refuses([&] { static_cast<void>(expression); }, {__VA_ARGS__}))

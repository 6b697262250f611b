// What parity_test.cpp does not compare with PyTorch: the tree of members, starting values and refusals.
#include <tapegrad/tapegrad.hpp>

#include <cmath>
#include <sstream>

#include "tests/support/expect.hpp"

namespace {

namespace nn = tg::nn;

struct Tied : nn::Module {
  Tied() { head.weight = table.weight; }
  nn::Members members() override { return {{"table", table}, {"norm", norm}, {"head", head}}; }
  tg::Tensor operator()(const tg::Tensor& symbols) const { return head(norm(table(symbols))); }

  nn::Embedding table{500, 2};
  nn::BatchNorm1d norm{2};
  nn::Linear head{2, 500, {.bias = false}};
};

double stddev_of(const tg::Parameter& parameter) { return tg::stddev(parameter).item<double>(); }

TEST(Module, CountsATiedParameterOnceAndPrintsATable) {
  Tied net;
  net.norm.bias.freeze();
  EXPECT_EQ(net.parameters().size(), 3U);
  EXPECT_EQ((std::ostringstream() << net).str(), R"(Tied: 1,004 parameters, 1,002 trainable
  table                       Embedding                               1,000
    table.weight              float32 [500, 2]                        1,000
  norm                        BatchNorm1d                                 4
    norm.weight               float32 [2]                                 2
    norm.bias                 float32 [2], frozen                         2
    norm.running_mean         float32 [2], buffer
    norm.running_var          float32 [2], buffer
    norm.num_batches_tracked  int64 [], buffer
  head                        Linear                                  1,000
    head.weight               float32 [500, 2], tied to table.weight)");
}

TEST(Module, ListsEveryFaultOfALoadAndChangesNothing) {
  Tied net;
  tg::StateDict state = net.state_dict();
  state.at("norm.weight") = tg::full({2}, 5);
  state.erase("norm.bias");
  state.set("stray", tg::ones({1}));
  tg::StateDict worse = state;
  worse.at("norm.running_var") = tg::ones({3});
  worse.at("head.weight") = tg::ones({500, 2});
  EXPECT_REFUSED(net.load_state_dict(worse), "missing: norm.bias", "unexpected: stray", "[3]", "are tied");
  EXPECT_REFUSED(net.load_state_dict(worse, {.strict = false}), "norm.running_var");
  EXPECT_TRUE(holds(net.norm.weight, {1, 1}));

  state.erase("head.weight");  // one name of a tied parameter is enough
  const nn::LoadReport report = net.load_state_dict(state, {.strict = false});
  EXPECT_EQ(report.missing, std::vector<std::string>{"norm.bias"});
  EXPECT_EQ(report.unexpected, std::vector<std::string>{"stray"});
  EXPECT_TRUE(holds(net.norm.weight, {5, 5}));
}

TEST(Module, ALoadKeepsDtypesAndSavedValues) {
  nn::Linear layer(1, 1, {.bias = false});
  layer.load_state_dict({{"weight", tg::tensor({{3.0}})}});
  const tg::Tensor pending = tg::square(layer.weight);
  layer.load_state_dict({{"weight", tg::tensor({{7}})}});
  EXPECT_EQ(layer.weight.dtype(), tg::float32);
  EXPECT_TRUE(holds(tg::backward(pending)[layer.weight], {6}));
}

TEST(Module, ACloneKeepsItsTiesAndSharesNothing) {
  Tied net;
  net.norm.freeze();
  const Tied copy = nn::clone(net);
  net(tg::arange(3));
  EXPECT_TRUE(copy.head.weight.is_tied_to(copy.table.weight));
  EXPECT_FALSE(copy.head.weight.is_tied_to(net.head.weight));
  EXPECT_TRUE(copy.norm.weight.frozen());
  EXPECT_TRUE(holds(copy.norm.num_batches_tracked, {0}));
  EXPECT_TRUE(holds(net.norm.num_batches_tracked, {1}));
}

TEST(Module, AFunctionalCallReachesTiesAndLeavesBuffers) {
  const Tied net;
  const tg::Tensor table = net.table.weight.value().trace();
  const tg::Tensor output = nn::functional_call(net, {{"head.weight", table}}, tg::arange(3));
  EXPECT_TRUE(holds(net.norm.num_batches_tracked, {0}));
  const tg::Tensor wanted = tg::backward(tg::max(net(tg::arange(3))))[net.table.weight];
  EXPECT_TRUE(matches(tg::backward(tg::max(output))[table], wanted));
  EXPECT_REFUSED(nn::functional_call(net, {{"typo", table}}, tg::arange(3)), "typo");
}

TEST(Module, ModesFreezingAndDtypesReachEveryDepth) {
  nn::Sequential net(nn::Sequential(nn::BatchNorm1d(2), nn::Dropout(1)), [](const tg::Tensor& x) { return x + 1; });
  EXPECT_TRUE(holds(net(tg::eye(2)), {1, 1, 1, 1}));
  net.eval();
  net.to(tg::float64);
  EXPECT_GT(tg::max(net(tg::eye(2))).item<double>(), 1.5);
  EXPECT_EQ(net.state_dict().at("0.0.running_var").dtype(), tg::float64);
  EXPECT_EQ(net.state_dict().at("0.0.num_batches_tracked").dtype(), tg::int64);
  net.freeze();
  EXPECT_FALSE(net(tg::eye(2)).tape());
  net.unfreeze();
  EXPECT_TRUE(net(tg::eye(2)).tape());
  EXPECT_REFUSED(net.to(tg::int64), "int64");
  EXPECT_REFUSED(net.at<nn::Linear>(0), "Sequential");
  EXPECT_REFUSED(net.at(2), "position 2");
}

TEST(Module, RefusesAFaultyListOfMembers) {
  struct Faulty : nn::Module {
    nn::Members members() override { return loops ? nn::Members{{"me", *this}} : nn::Members{{"w", w}, {"w", w}}; }
    bool loops = false;
    tg::Parameter w{tg::ones({1})};
  } faulty;
  EXPECT_REFUSED(faulty.parameters(), "two members");
  faulty.loops = true;
  EXPECT_REFUSED(faulty.parameters(), "list itself");
}

TEST(Layers, StartFromPyTorchsDistributions) {
  tg::seed(0);
  const auto uniform_within = [](const tg::Parameter& parameter, double bound) {
    const auto largest = tg::max(tg::abs(parameter)).item<double>();
    return largest <= bound && largest > 0.9 * bound;
  };
  EXPECT_TRUE(uniform_within(nn::Linear(16, 100).weight, 0.25));
  EXPECT_TRUE(uniform_within(nn::Linear(16, 100).bias, 0.25));
  EXPECT_TRUE(uniform_within(nn::Conv2d(8, 100, 2, {.groups = 2}).bias, 0.25));
  EXPECT_TRUE(uniform_within(nn::ConvTranspose2d(100, 4, 2).weight, 0.25));
  EXPECT_TRUE(uniform_within(nn::LSTM(3, 16).weights[0].weight_ih, 0.25));
  EXPECT_TRUE(uniform_within(nn::MultiheadAttention(24, 2).in_proj_weight, 0.25));
  EXPECT_NEAR(stddev_of(nn::Embedding(100, 100).weight), 1, 0.03);
  EXPECT_TRUE(holds(tg::select(nn::Embedding(3, 2, {.padding_idx = -1}).weight, 0, 2), {0, 0}, 0));
}

TEST(Layers, RefuseWhatDoesNotFit) {
  EXPECT_REFUSED(nn::BatchNorm1d(3)(tg::ones({1, 3})), "more than one value", "eval()");
  EXPECT_REFUSED(nn::BatchNorm2d(3)(tg::ones({2, 3})), "[2, 3]");
  EXPECT_REFUSED(nn::Linear(0, 2), "input size");
  EXPECT_REFUSED(nn::Conv2d(3, 4, 2, {.groups = 2}), "must divide");
  EXPECT_REFUSED(nn::Dropout(1.5), "1.5");
  EXPECT_REFUSED(nn::LayerNorm(3, {.affine = false})(tg::ones({2, 4})), "[3]", "[2, 4]");
  EXPECT_REFUSED(nn::GRU(3, 2)(tg::ones({0, 1, 3})), "one step");
  EXPECT_REFUSED(nn::GRU(3, 2)(tg::ones({4, 5, 3}), tg::ones({5, 2})), "[1, 5, 2]");
  EXPECT_REFUSED(nn::MultiheadAttention(4, 3), "must divide");
  EXPECT_REFUSED(nn::MultiheadAttention(4, 2)(tg::ones({3, 4}), {.attn_mask = tg::ones({3})}), "attn_mask");
}

TEST(Layers, DropOutOnlyInTraining) {
  const tg::Tensor x = tg::randn({5, 4});
  const auto check = [&](auto layer, const auto& output) {
    EXPECT_FALSE(matches(output(layer(x)), output(layer(x))));
    layer.eval();
    EXPECT_TRUE(matches(output(layer(x)), output(layer(x)), 0));
  };
  check(nn::LSTM(4, 8, {.num_layers = 2, .dropout = 0.5}), [](const nn::LSTMResult& result) { return result.output; });
  check(nn::MultiheadAttention(4, 2, {.dropout = 0.5}), std::identity());
  check(nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 8}), std::identity());
}

TEST(Initialisers, GiveTheStatedSpread) {
  tg::seed(0);
  tg::Parameter w(tg::zeros({150, 25, 2}));  // fan in 50, fan out 300
  for (const auto xavier : {nn::init::xavier_uniform, nn::init::xavier_normal}) {
    xavier(w, {.gain = 2});
    EXPECT_NEAR(stddev_of(w), 2 * std::sqrt(2.0 / 350), 0.004);
  }
  for (const auto kaiming : {nn::init::kaiming_uniform, nn::init::kaiming_normal}) {
    kaiming(w, {});
    EXPECT_NEAR(stddev_of(w), 0.2, 0.005);
    kaiming(w, {.slope = 1, .fan = nn::init::Fan::Out});
    EXPECT_NEAR(stddev_of(w), std::sqrt(1.0 / 300), 0.002);
  }
}

TEST(Initialisers, MakeOrthonormalRowsOrColumns) {
  for (const tg::Shape& shape : {tg::Shape{30, 30}, tg::Shape{3, 8}, tg::Shape{8, 3}}) {
    tg::Parameter w(tg::zeros(shape, tg::float64));
    nn::init::orthogonal(w, {.gain = 2});
    const tg::Tensor rows = shape[0] > shape[1] ? tg::swap_axes(w, 0, 1) : w.value();
    EXPECT_TRUE(matches(tg::linear(rows, rows), 4 * tg::eye(rows.size(0)), 1e-12));
  }
}

}  // namespace

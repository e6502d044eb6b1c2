#include "ferry/passes/machine.h"

#include <gtest/gtest.h>

namespace ferry {
namespace {

Hardware Of(const char* card, const char* target, int cores, double memory_rate = 0) {
  return DescribeCard(card, target, cores, memory_rate).value().target.hardware;
}

TEST(DescribeCardTest, AKnownCardHasItsOwnFigures) {
  EXPECT_EQ(Of("NVIDIA H100 80GB HBM3", "sm_90a", 132).matrix_flops_16bit, 720e12);
  EXPECT_EQ(Of("NVIDIA L4", "sm_89", 58).matrix_flops_16bit,
            FindMachine("l4").value().target.hardware.matrix_flops_16bit);
  EXPECT_GT(Of("NVIDIA H200", "sm_90a", 132).memory_rate, 4e12);
}

TEST(DescribeCardTest, AnotherIsScaledFromItsArchitecture) {
  const Hardware usual = Target::FromName("sm_89").value().hardware;
  const Hardware card = Of("NVIDIA L40", "sm_89", 64, 252e9);  // Half the cores of an RTX 4090.
  EXPECT_DOUBLE_EQ(card.matrix_flops_16bit, usual.matrix_flops_16bit / 2);
  EXPECT_DOUBLE_EQ(card.memory_rate, usual.memory_rate / 4);
  EXPECT_EQ(card.host_to_device_rate, usual.host_to_device_rate);
}

}  // namespace
}  // namespace ferry

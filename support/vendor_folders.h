// Where to look for CUDA's and ROCm's files, and for Ferry's own libraries.
#pragma once

#include <string>
#include <vector>

namespace ferry {

// NVIDIA's wheels: each folder under site-packages/nvidia. The site-packages are those of
// $FERRY_SITE_PACKAGES, the one that Ferry is installed in, and those of $VIRTUAL_ENV and
// $CONDA_PREFIX.
std::vector<std::string> WheelFolders();

// All that may hold lib/, lib64/ or nvvm/ of CUDA or ROCm: $CUDA_HOME, $CUDA_PATH, $ROCM_PATH, the
// wheels, $CONDA_PREFIX, /usr/local/cuda and /opt/rocm.
std::vector<std::string> VendorFolders();

// The lib/ that holds libferry, or that is beside the bin/ of a program that has it linked in.
std::string LibraryFolder();

}  // namespace ferry

// Real applications, unchanged, across several nodes; each result is verified on global.

#include <algorithm>
#include <numeric>
#include <set>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

constexpr int kRanks = 4;

// Keeps MPI's own files in the sandbox and its traffic on this host.
Arguments mpirun(const Sandbox& sandbox, const std::string& io) {
  return {"env",
          "OMPI_MCA_io=" + io,
          "OMPI_MCA_sharedfp=lockedfile",  // What OMPIO chooses when ranks are on several hosts.
          "OMPI_MCA_pml=ob1",
          "OMPI_MCA_btl=self,vader",
          "OMPI_MCA_btl_vader_single_copy_mechanism=none",
          "OMPI_MCA_oob_tcp_if_include=lo",
          "OMPI_MCA_mpi_yield_when_idle=1",
          "OMPI_MCA_plm=isolated",
          "OMPI_MCA_orte_tmpdir_base=" + sandbox.make_directory("mpi").string(),
          "mpirun",
          "--allow-run-as-root",
          "--oversubscribe",
          "--bind-to",
          "none",
          "-n",
          std::to_string(kRanks)};
}

void expect_mpi_io_results(const Path& directory) {
  std::vector<int32_t> words(size_t{kRanks} * 100 * 250);
  std::iota(words.begin(), words.end(), 1);
  const std::string_view expected(reinterpret_cast<const char*>(words.data()),
                                  words.size() * sizeof(int32_t));
  const Names files = {"collective", "independent", "shared_pointer", "strided"};
  EXPECT_EQ(list(directory), files) << "MPI's helper files must not come back";
  for (const auto& file : files) EXPECT_TRUE(holds(directory / file, expected));
}

class ApplicationTest : public JobTest {
 protected:
  void SetUp() override { start({.nodes = kRanks}); }

  Arguments mounts() { return on_every_node(job(), "."); }

  void run_workload(const std::string& script, const Arguments& launcher = {}) {
    // Debian's packages serve Debian's Python, which need not be the first on PATH.
    const Arguments python = {"/usr/bin/python3", "-B", Path(WARREN_WORKLOADS) / script};
    const auto verify = [&](const Path& directory) {
      return run({python + Arguments{"verify", directory, "--nodes", std::to_string(kRanks)}});
    };
    ASSERT_TRUE(succeeded(run({launcher + python + Arguments{"write"} + mounts()})));
    EXPECT_TRUE(succeeded(verify(on(1)))) << "through the mount";
    job().finish();
    EXPECT_TRUE(succeeded(verify(global()))) << "on global";
  }

  void run_mpi_io(const std::string& io) {
    must_run({mpirun(sandbox(), io) + Arguments{built_program("mpi_io")} + mounts()});
    job().finish();
    expect_mpi_io_results(global());
  }
};

TEST_F(ApplicationTest, MpiIoWithRomio) { run_mpi_io("romio321"); }

TEST_F(ApplicationTest, MpiIoWithOmpio) { run_mpi_io("ompio"); }

TEST_F(ApplicationTest, ParallelHdf5WithRomio) {
  run_workload("parallel_hdf5.py", mpirun(sandbox(), "romio321"));
}

TEST_F(ApplicationTest, ParallelHdf5WithOmpio) {
  run_workload("parallel_hdf5.py", mpirun(sandbox(), "ompio"));
}

TEST_F(ApplicationTest, NetCdf) { run_workload("netcdf_records.py"); }

TEST_F(ApplicationTest, Zarr) { run_workload("zarr_chunks.py"); }

TEST_F(ApplicationTest, NumpyMemmap) { run_workload("numpy_memmap.py"); }

TEST_F(ApplicationTest, SqliteUnderContention) { run_workload("sqlite_contention.py"); }

TEST_F(ApplicationTest, AppendedLogs) { run_workload("appended_logs.py"); }

TEST_F(ApplicationTest, GitWithABuild) {
  const auto in = [](const Path& directory, const std::string& script) {
    return shell(directory, R"(
      export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=test \
        GIT_COMMITTER_NAME=test EMAIL=test@example.org
    )" + script);
  };
  fs::create_directory(on(0) / "project");
  write_file(on(0) / "project/Makefile", "answer: main.o value.o\n\t$(CC) -o $@ $^\n");
  write_file(on(0) / "project/.gitignore", "*.o\nanswer\n");
  write_file(on(0) / "project/value.c", "int value(void) { return 41; }\n");
  write_file(on(0) / "project/main.c", R"(#include <stdio.h>
    int value(void);
    int main(void) { printf("%d", value()); })");

  in(on(0) / "project", "git init -q; ln -s main.c link; git add .; git commit -qm first");
  EXPECT_EQ(in(on(1) / "project", "make -sj2; ./answer"), "41");
  in(on(2) / "project", "make -q; sed -i s/41/42/ value.c; git commit -qam second; git gc -q");
  EXPECT_EQ(in(on(3) / "project", "make -s; ./answer"), "42");
  in(on(0), "git clone -q project copy; tar cf copy.tar copy; mkdir untarred");
  in(on(1), "tar xf copy.tar -C untarred; git -C untarred/copy checkout -q HEAD~");
  job().finish();

  EXPECT_EQ(in(global() / "project", "make -q; git fsck --strict; git status -s; ./answer"), "42");
  EXPECT_EQ(in(global() / "copy", "git fsck; git log --format=%s"), "second\nfirst\n");
  EXPECT_TRUE(contains(read_file(global() / "untarred/copy/value.c"), "41"));
}

// The copies of `warren run` that a launcher starts form one job, with one node per host.
class LauncherTest : public JobTest {
 protected:
  [[nodiscard]] Outcome launch(const Arguments& program) const {
    const Arguments task =
        warren_command({"run", "--global", global(), "--stage", stage_, "--"}).arguments;
    return run({mpirun(sandbox(), "ompio") + task + program});
  }

  void TearDown() override {
    EXPECT_TRUE(eventually([] { return descendants().empty(); }));
    EXPECT_EQ(mounts_under(sandbox().root()), std::vector<Path>{});
    EXPECT_EQ(list(stage_), Names{});
  }

 private:
  Path stage_ = sandbox().make_directory("stage");
};

TEST_F(LauncherTest, AnMpiProgramJustWorks) {
  ASSERT_TRUE(succeeded(launch({built_program("mpi_io")})));
  expect_mpi_io_results(global());
}

TEST_F(LauncherTest, TasksOnOneHostShareOneNodeAndMayEndAtDifferentTimes) {
  // Each task waits for the one before it, so rank 0 is long gone when the last one writes.
  const std::string script = R"sh(
    rank=$OMPI_COMM_WORLD_RANK
    while [ "$rank" != 0 ] && [ ! -e "$WARREN_MOUNT/$((rank - 1))" ]; do sleep 0.05; done
    "$0" status --json "$WARREN_MOUNT" >"$WARREN_MOUNT/$rank")sh";
  ASSERT_TRUE(succeeded(launch(Arguments{"sh", "-ec", script} + warren_command({}).arguments)));
  ASSERT_EQ(list(global()), (Names{"0", "1", "2", "3"}));
  std::set<std::string> jobs;
  for (const auto& rank : list(global())) {
    const Status status = parse_status(read_file(global() / rank));
    EXPECT_EQ(status.nodes.size(), 1);
    jobs.insert(status.job);
  }
  EXPECT_EQ(jobs.size(), 1);
}

}  // namespace
}  // namespace warren::testing

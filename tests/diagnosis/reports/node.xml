<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="passes" time="0.001513" classname="test"/>
	<testcase name="fails" time="0.002282" classname="test" failure="Expected values to be strictly equal:2 !== 3">
		<failure type="testCodeFailure" message="Expected values to be strictly equal:2 !== 3">
[Error [ERR_TEST_FAILURE]: Expected values to be strictly equal:

2 !== 3
] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:
  
  2 !== 3
  
      at TestContext.&lt;anonymous> (/app/a.test.js:2:54)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7) {
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: 2,
    expected: 3,
    operator: 'strictEqual'
  }
}
		</failure>
	</testcase>
	<testcase name="skips" time="0.000169" classname="test">
		<skipped type="skipped" message="no GPU"/>
	</testcase>
	<testcase name="later" time="0.000116" classname="test" failure="x">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="x">
[Error [ERR_TEST_FAILURE]: x] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: x
      at TestContext.&lt;anonymous> (/app/a.test.js:3:86)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
		</failure>
	</testcase>
	<testcase name="twice" time="0.000136" classname="test"/>
	<testcase name="twice" time="0.000086" classname="test" failure="second">
		<failure type="testCodeFailure" message="second">
[Error [ERR_TEST_FAILURE]: second] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: second
      at TestContext.&lt;anonymous> (/app/a.test.js:4:54)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
		</failure>
	</testcase>
	<testsuite name="pool" time="0.000888" disabled="0" errors="0" tests="2" failures="1" skipped="0" hostname="ci">
		<testcase name="passes" time="0.000144" classname="test" failure="inner">
			<failure type="testCodeFailure" message="inner">
Error [ERR_TEST_FAILURE]: inner
    at new Promise (&lt;anonymous>)
    at Array.map (&lt;anonymous>) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: inner
      at TestContext.&lt;anonymous> (/app/a.test.js:5:53)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.start (node:internal/test_runner/test:702:17)
      at node:internal/test_runner/test:1133:71
      at node:internal/per_context/primordials:482:82
      at new Promise (&lt;anonymous>)
      at new SafePromise (node:internal/per_context/primordials:450:29)
      at node:internal/per_context/primordials:482:9
      at Array.map (&lt;anonymous>)
}
			</failure>
		</testcase>
		<testsuite name="deep" time="0.000374" disabled="0" errors="0" tests="1" failures="0" skipped="0" hostname="ci">
			<testcase name="passes" time="0.000214" classname="test"/>
		</testsuite>
	</testsuite>
	<testcase name="/app/b.test.js" time="0.126453" classname="test" failure="test failed">
		<failure type="testCodeFailure" message="test failed">
[Error: test failed] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: 'test failed', exitCode: 1, signal: null }
		</failure>
	</testcase>
	<!-- tests 9 -->
	<!-- suites 2 -->
	<!-- pass 3 -->
	<!-- fail 4 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 367.527297 -->
</testsuites>

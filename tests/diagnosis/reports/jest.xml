<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="7" failures="3" errors="1" time="1.025">
  <testsuite name="undefined" errors="0" failures="3" skipped="1" timestamp="2026-12-31T08:53:56" time="0.555" tests="7">
    <testcase classname=" passes" name=" passes" time="0.004">
    </testcase>
    <testcase classname=" fails" name=" fails" time="0.002">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 3
Received: 2
    at Object.toBe (/app/a.test.js:2:61)
    at Promise.finally.completed (/app/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/app/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at rerunTest (/app/node_modules/jest-circus/build/jestAdapterInit.js:977:7)
    at _runTestsForDescribeBlockOnce (/app/node_modules/jest-circus/build/jestAdapterInit.js:1033:5)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/app/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/app/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/app/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/app/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname=" skips" name=" skips" time="0">
      <skipped/>
    </testcase>
    <testcase classname=" later" name=" later" time="0">
    </testcase>
    <testcase classname=" flaky" name=" flaky" time="0.001">
    </testcase>
    <testcase classname=" twice" name=" twice" time="0.001">
    </testcase>
    <testcase classname=" twice" name=" twice" time="0.006">
      <failure>Error: second
    at Object.Error (/app/a.test.js:4:54)
    at Promise.finally.completed (/app/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/app/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at rerunTest (/app/node_modules/jest-circus/build/jestAdapterInit.js:977:7)
    at _runTestsForDescribeBlockOnce (/app/node_modules/jest-circus/build/jestAdapterInit.js:1033:5)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/app/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/app/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/app/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/app/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname="pool passes" name="pool passes" time="0.007">
      <failure>Error: inner
    at Object.Error (/app/a.test.js:5:55)
    at Promise.finally.completed (/app/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/app/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/app/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/app/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at rerunTest (/app/node_modules/jest-circus/build/jestAdapterInit.js:977:7)
    at _runTestsForDescribeBlockOnce (/app/node_modules/jest-circus/build/jestAdapterInit.js:1033:5)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at _runTestsForDescribeBlockOnce (/app/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)
    at _runTestsForDescribeBlock (/app/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/app/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/app/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/app/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/app/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/app/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
  </testsuite>
  <testsuite name="b.test.js" errors="1" failures="0" skipped="0" timestamp="1970-01-01T00:00:00" time="0" tests="0">
    <testcase classname="Test suite failed to run" name="b.test.js" time="0">
      <error>  ● Test suite failed to run

    Cannot find module &apos;absent&apos; from &apos;b.test.js&apos;
</error>
    </testcase>
    <testcase classname="Test suite failed to run" name="b.test.js" time="0">
      <failure>{&quot;code&quot;:&quot;MODULE_NOT_FOUND&quot;,&quot;hint&quot;:&quot;&quot;,&quot;requireStack&quot;:[&quot;/app/b.test.js&quot;],&quot;siblingWithSimilarExtensionFound&quot;:false,&quot;moduleName&quot;:&quot;absent&quot;,&quot;_originalMessage&quot;:&quot;Cannot find module &apos;absent&apos; from &apos;b.test.js&apos;&quot;}</failure>
    </testcase>
  </testsuite>
</testsuites>
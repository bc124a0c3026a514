<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="app.PoolTest" time="0.109" tests="8" errors="2" skipped="1" failures="3">
  <properties>
  </properties>
  <testcase name="passes" classname="app.PoolTest" time="0.008"/>
  <testcase name="fails" classname="app.PoolTest" time="0.014">
    <failure message="expected:&lt;3&gt; but was:&lt;2&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<3> but was:<2>
	at app.PoolTest.fails(PoolTest.java:3)
]]></failure>
    <rerunFailure message="expected:&lt;3&gt; but was:&lt;2&gt;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: expected:<3> but was:<2>
	at app.PoolTest.fails(PoolTest.java:3)
]]></stackTrace>
    </rerunFailure>
  </testcase>
  <testcase name="flaky" classname="app.PoolTest" time="0">
    <flakyFailure message="expected:&lt;1&gt; but was:&lt;0&gt;" type="java.lang.AssertionError">
      <stackTrace><![CDATA[java.lang.AssertionError: expected:<1> but was:<0>
	at app.PoolTest.flaky(PoolTest.java:5)
]]></stackTrace>
    </flakyFailure>
  </testcase>
  <testcase name="skips" classname="app.PoolTest" time="0">
    <skipped message="no GPU"/>
  </testcase>
  <testcase name="throwsUp" classname="app.PoolTest" time="0.001">
    <error type="java.lang.IllegalStateException">java.lang.IllegalStateException
	at app.PoolTest.throwsUp(PoolTest.java:4)
</error>
    <rerunError type="java.lang.IllegalStateException">
      <stackTrace>java.lang.IllegalStateException
	at app.PoolTest.throwsUp(PoolTest.java:4)
</stackTrace>
    </rerunError>
  </testcase>
</testsuite>
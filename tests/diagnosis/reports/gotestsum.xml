<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="11" failures="7" errors="0" time="4.767825">
	<testsuite tests="11" failures="7" time="0.018000" name="example.org/app/a" timestamp="2026-12-31T08:53:48Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.org/app/a" name="TestFails" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestFails&#xA;    a_test.go:4: got 2, want 3&#xA;--- FAIL: TestFails (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestFlaky" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestFlaky&#xA;    a_test.go:6: first try&#xA;--- FAIL: TestFlaky (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestTable/two" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTable/two&#xA;    a_test.go:7: wrong sum&#xA;    --- FAIL: TestTable/two (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestTable" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTable&#xA;--- FAIL: TestTable (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestFails" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestFails&#xA;    a_test.go:4: got 2, want 3&#xA;--- FAIL: TestFails (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestTable/two" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTable/two&#xA;    a_test.go:7: wrong sum&#xA;    --- FAIL: TestTable/two (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestTable" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestTable&#xA;--- FAIL: TestTable (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.org/app/a" name="TestSkips" time="0.000000">
			<skipped message="=== RUN   TestSkips&#xA;    a_test.go:5: no GPU&#xA;--- SKIP: TestSkips (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.org/app/a" name="TestPasses" time="0.000000"></testcase>
		<testcase classname="example.org/app/a" name="TestTable/one" time="0.000000"></testcase>
		<testcase classname="example.org/app/a" name="TestFlaky" time="0.000000"></testcase>
	</testsuite>
</testsuites>